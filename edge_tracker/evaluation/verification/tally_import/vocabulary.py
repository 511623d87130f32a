"""Resolves the text of a cell or a column heading to a count target and to classes."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from edge_tracker.datatypes.classes import ClassName
from edge_tracker.evaluation.verification.targets import ALL_CLASSES, MOTOR_VEHICLE_CLASSES, TargetCatalog
from edge_tracker.formats.verification import CountTarget, LineDirection

Classes = tuple[ClassName, ...]

# Singular and normalized. Two terms for the same classes, such as "car" and "van", are added up.
CLASS_TERMS: dict[Classes, tuple[str, ...]] = {
    ("pedestrian",): ("pedestrian", "ped", "person", "people"),
    ("bicycle",): ("bicycle", "bike", "cycle", "cyclist", "pedal cycle", "pcl"),
    ("motorcycle",): ("motorcycle", "motorbike", "moped", "mcl"),
    ("car",): ("car", "taxi", "van", "lgv"),
    ("bus",): ("bus", "coach", "psv"),
    ("truck",): ("truck", "lorry", "hgv", "ogv", "ogv1", "ogv2", "single unit truck", "articulated truck"),
    ("bus", "truck"): ("heavy", "heavy vehicle"),
    MOTOR_VEHICLE_CLASSES: ("motor vehicle", "all motor vehicle"),
    ALL_CLASSES: ("all", "all class", "road user", "all road user"),
}
DIRECTION_TERMS = {
    "forward": ("forward", "forwards", "fwd"),
    "backward": ("backward", "backwards", "back", "reverse"),
    "both": ("both", "both directions", "two way", ""),
}
TURN_TERMS = {
    "left": ("left", "left turn", "l"),
    "through": ("through", "thru", "straight", "ahead", "t"),
    "right": ("right", "right turn", "r"),
    "u-turn": ("u turn", "uturn", "u"),
}
MAX_CLASS_TERM_WORD_COUNT = 3
WORD_CATEGORIES = "LMN"  # Unicode letters, marks and numbers


class ClassTerm(NamedTuple):
    term: str
    classes: Classes


def normalize_phrase(text: str) -> str:
    """Return the words of `text` in lower case, separated by single spaces and without punctuation."""
    characters = unicodedata.normalize("NFKC", text).casefold()
    words = "".join(char if unicodedata.category(char)[0] in WORD_CATEGORIES else " " for char in characters)
    return " ".join(words.split())


def find_class_term(phrase: str) -> ClassTerm | None:
    """Look up the normalized `phrase`, which may be a plural."""
    singulars = (phrase, phrase.removesuffix("s"), phrase.removesuffix("es"), re.sub(r"ies$", "y", phrase))
    for (classes, terms), singular in itertools.product(CLASS_TERMS.items(), singulars):
        if singular in terms:
            return ClassTerm(singular, classes)
    return None


def split_class_term(phrase: str) -> Iterator[tuple[str, ClassTerm]]:
    """Yield the rest of `phrase` and the class term, for each class term at its end or its start."""
    words = phrase.split()
    for word_count in range(min(MAX_CLASS_TERM_WORD_COUNT, len(words)), 0, -1):
        for term_words, rest in ((words[-word_count:], words[:-word_count]), (words[:word_count], words[word_count:])):
            class_term = find_class_term(" ".join(term_words))
            if class_term:
                yield " ".join(rest), class_term


class TargetVocabulary:
    """The normalized phrases that name each target, such as `main st forward`, `north to east` and `north left`."""

    def __init__(self, catalog: TargetCatalog) -> None:
        self._catalog = catalog
        self._targets_by_phrase: dict[str, set[CountTarget]] = defaultdict(set)
        self._region_names = set()
        line_count = len({target.line for target in catalog if isinstance(target, LineDirection)})
        for target, description in catalog.items():
            if isinstance(target, LineDirection):
                directions = (*DIRECTION_TERMS[target.direction], description.short_label)
                phrases = [f"{target.line} {direction}" for direction in directions]
                if line_count == 1:
                    phrases += directions
            else:
                self._region_names.add(normalize_phrase(target.origin))
                endings = (target.destination, f"to {target.destination}", *TURN_TERMS.get(description.turn or "", ()))
                phrases = [f"{prefix}{target.origin} {ending}" for ending in endings for prefix in ("", "from ")]
            for phrase in (*phrases, description.label):
                self._targets_by_phrase[normalize_phrase(phrase)].add(target)
        self._suffixes = {
            phrase.split(" ", word_index)[-1]
            for phrase in self._targets_by_phrase
            for word_index in range(phrase.count(" ") + 1)
        }

    def is_region_name(self, phrase: str) -> bool:
        return phrase in self._region_names

    def is_target(self, phrase: str) -> bool:
        return phrase in self._targets_by_phrase

    def can_complete_target(self, phrase: str) -> bool:
        """Return whether `phrase` is the name of a target or its last words, as in the heading `Left`."""
        return phrase in self._suffixes

    def resolve_target(self, text: str) -> CountTarget:
        """Return the one target that `text` names, or raise ValueError."""
        targets = self._targets_by_phrase.get(normalize_phrase(text), set())
        if len(targets) == 1:
            return next(iter(targets))
        if targets:
            labels = " or ".join(sorted(repr(self._catalog[target].label) for target in targets))
            raise ValueError(f"{text!r} is ambiguous: it can mean {labels}")
        problem = f"{text!r} is not a line direction or movement" if text else "no line or movement is named"
        raise ValueError(f"{problem}; the configuration has {self._catalog.describe_names()}")
