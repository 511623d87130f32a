"""Reads one YAML configuration file into dicts, lists and strings.

Scalars stay strings until a model field converts them, so the names `0123` and `no` never become a number and a
boolean. Error messages quote no value or line of the file, since either may contain a password.
"""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from edge_tracker.config.detector import BUNDLED_MODEL_NAMES
from edge_tracker.errors import ConfigError

MAX_FILE_BYTES = 256 * 1024
MAX_NESTING_DEPTH = 12
MAX_NODE_COUNT = 100_000  # after alias expansion, which can grow exponentially

# The values of these keys may be paths. So are the values of all keys that end in FILE_KEY_SUFFIX.
PATH_KEYS = ("state_dir", "model", "source")
FILE_KEY_SUFFIX = "_file"

# The value of `key: null` and `key: ~`. A key with nothing after its colon has the value None.
UNSET = object()

_MERGE_KEY = "<<"
_TOP_LEVEL_KEY_PATTERN = rb"(?m)^(?=[^\s#-])"  # matches the empty string before an unindented key
_STANDARD_TAG_PREFIX = "tag:yaml.org"
_NESTING_ERROR = f"nested more than {MAX_NESTING_DEPTH} levels deep"

Settings = dict[str, Any]  # a configuration before validation
KeyPath = tuple[str, ...]  # the keys and list indices from the document root to a node


def read_yaml_file(path: Path) -> Settings:
    """Return the top-level mapping of the file, with relative paths resolved against the file's directory."""
    return _parse_yaml(_read_content(path), path)


def read_valid_sections(path: Path) -> Iterator[Settings]:
    """Yield each top-level section that is valid YAML by itself, from a file that `read_yaml_file` rejects."""
    with suppress(ConfigError):
        for section_content in re.split(_TOP_LEVEL_KEY_PATTERN, _read_content(path)):
            with suppress(ConfigError):
                yield _parse_yaml(section_content, path)


def _read_content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise ConfigError(f"{path}: larger than {MAX_FILE_BYTES // 1024} kB")
    return content


def _parse_yaml(content: bytes, path: Path) -> Settings:
    try:
        root_node = yaml.compose(content, yaml.SafeLoader)
        document = root_node and _NodeConverter(path.absolute().parent).convert_node(root_node, key_path=())
    except yaml.MarkedYAMLError as error:
        raise ConfigError(f"{path}: {_describe_syntax_error(error)}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{path}: not UTF-8 text") from None
    except RecursionError:
        raise ConfigError(f"{path}: {_NESTING_ERROR}") from None
    except ValueError as error:
        raise ConfigError(f"{path}: {error}") from None
    if document is None or document is UNSET:
        return {}
    if not isinstance(document, dict):
        raise ConfigError(f"{path}: expected keys and values, such as `sensor_id: main-and-5th`")
    return document


def _describe_syntax_error(error: yaml.MarkedYAMLError) -> str:
    mark = error.problem_mark
    line_number = mark.line + 1 if mark else 1
    column_number = mark.column + 1 if mark else 1
    is_tab_error = "\\t" in str(error.problem)
    hint = "indent with spaces, not a tab" if is_tab_error else "check indentation and quotes"
    return f"line {line_number}: not valid YAML at column {column_number}; {hint}"


class _NodeConverter:
    """Converts the nodes of one YAML document to Python values, within the depth and node count limits."""

    def __init__(self, base_directory: Path) -> None:
        self._base_directory = base_directory
        self._node_count = 0

    def convert_node(self, node: yaml.Node, key_path: KeyPath) -> Any:
        if len(key_path) > MAX_NESTING_DEPTH:
            raise ValueError(_NESTING_ERROR)
        if self._node_count > MAX_NODE_COUNT:
            raise ValueError(f"more than {MAX_NODE_COUNT} values after its aliases are expanded")
        self._node_count += 1
        if not node.tag.startswith(_STANDARD_TAG_PREFIX):
            raise ValueError(f"{'.'.join(key_path)}: a value that starts with ! needs quotes")

        if isinstance(node, yaml.ScalarNode):
            if node.tag.endswith(":null"):
                return UNSET if node.value else None
            return self._resolve_path_value(node.value, key_path)
        if isinstance(node, yaml.SequenceNode):
            return [self.convert_node(item, (*key_path, str(index))) for index, item in enumerate(node.value)]
        return _apply_merge_key(self._convert_mapping(node, key_path), key_path)

    def _convert_mapping(self, node: yaml.Node, key_path: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            line_number = key_node.start_mark.line + 1
            if not isinstance(key_node, yaml.ScalarNode):
                raise ValueError(f"line {line_number}: a key must be a name")
            key = unicodedata.normalize("NFC", key_node.value)
            child_path = (*key_path, key)
            if key in mapping:
                raise ValueError(f"line {line_number}: {'.'.join(child_path)}: duplicate key")
            mapping[key] = self.convert_node(value_node, child_path)
        return mapping

    def _resolve_path_value(self, text: str, key_path: KeyPath) -> str:
        """Return `text` as an absolute path if `key_path` holds a file system path, and otherwise unchanged."""
        if not key_path or _is_user_defined_key(key_path):
            return text
        key = key_path[-1]
        is_url = "://" in text
        is_device_index = key == "source" and text.isdigit()
        is_bundled_model = key == "model" and text in BUNDLED_MODEL_NAMES
        if key.endswith(FILE_KEY_SUFFIX):
            text = os.path.expandvars(text)  # for ${CREDENTIALS_DIRECTORY}
        elif key not in PATH_KEYS or is_url or is_device_index or is_bundled_model:
            return text
        if not text:
            return text
        # Path.expanduser would raise RuntimeError for an unknown user.
        return str(self._base_directory / os.path.expanduser(text))  # noqa: PTH111


def _is_user_defined_key(key_path: KeyPath) -> bool:
    """Return whether the last key is a model's label or an arm's name, either of which may equal a path key."""
    is_model_label = key_path[0] == "detector" and "classes" in key_path[-2:]
    is_arm_name = key_path[-3:-1] == ("intersection", "compass")
    return is_model_label or is_arm_name


def _apply_merge_key(mapping: dict[str, Any], key_path: KeyPath) -> dict[str, Any]:
    """Expand YAML's `<<` key. Explicit keys override merged ones, and earlier merged mappings override later ones."""
    merge_value = mapping.pop(_MERGE_KEY, [])
    merged_mappings = merge_value if isinstance(merge_value, list) else [merge_value]
    for defaults in merged_mappings:
        if not isinstance(defaults, dict):
            raise ValueError(f"{'.'.join(key_path)}: the value of {_MERGE_KEY} must be keys and values")
        mapping = defaults | mapping
    return mapping
