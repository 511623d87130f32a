"""Changes values in YAML text and preserves all other characters.

Loading and dumping, even with a round-trip library, re-indents the file and drops the comments that follow a deleted
key. So the parser only locates the nodes, and the edit is applied to the text.
"""

from __future__ import annotations

import json
import re
import unicodedata
from typing import Any

import yaml

INDENT = "  "
MAX_FLOW_LIST_CHARACTERS = 100  # A longer list is written with one item per line.
PLAIN_SCALAR_PATTERN = re.compile(r"\w[\w-]*")
COMMENT_PATTERN = re.compile(r"#.*")

KeyPath = tuple[str, ...]


def update_value(text: str, key_path: KeyPath, old_value: Any, new_value: Any) -> str:
    """Change the value at `key_path` from `old_value` to `new_value`, editing only the keys that differ.

    None denotes an absent key, and an empty `new_value` deletes the key. `text` must have "\\n" line endings.
    Raises ValueError if the path leads through an alias.
    """
    if old_value == new_value:
        return text
    if isinstance(old_value, dict) and isinstance(new_value, dict) and old_value and new_value:
        # Keys are added before others are deleted, so that the mapping never becomes empty.
        for key in new_value | old_value:
            text = update_value(text, (*key_path, key), old_value.get(key), new_value.get(key))
        return text
    if new_value in ({}, []):
        new_value = None
    return _set_value(text, yaml.compose(text, yaml.SafeLoader), key_path, new_value)


def rename_keys(text: str, key_path: KeyPath, new_names: dict[str, str]) -> str:
    """Replace the keys of the mapping at `key_path` that are in `new_names`. Two keys can swap their names."""
    entries = _get_entries(yaml.compose(text, yaml.SafeLoader))
    for key in key_path:
        entries = next((_get_entries(value) for key_node, value in entries if _get_key(key_node) == key), [])
    for key_node, _ in reversed(entries):
        if _get_key(key_node) in new_names:
            key_text = _format_flow_value(new_names[_get_key(key_node)])
            text = text[: key_node.start_mark.index] + key_text + text[key_node.end_mark.index :]
    return text


def _get_entries(node: yaml.Node | None) -> list[tuple[yaml.Node, yaml.Node]]:
    return node.value if isinstance(node, yaml.MappingNode) else []


def _get_key(key_node: yaml.Node) -> str:
    return unicodedata.normalize("NFC", key_node.value)


def _set_value(text: str, node: yaml.Node | None, key_path: KeyPath, new_value: Any) -> str:
    """Set the value at `key_path`, relative to `node`, or delete it if `new_value` is None."""
    key = key_path[0]
    child_path = key_path[1:]
    for entry_index, (key_node, value_node) in enumerate(_get_entries(node)):
        if _get_key(key_node) != key:
            continue
        # An alias resolves to the node of its anchor, which precedes it in the text.
        if value_node.start_mark.index < key_node.end_mark.index:
            raise ValueError(f"the value of {key!r} is a YAML alias; edit it in the file")
        if child_path and isinstance(value_node, yaml.MappingNode) and value_node.value:
            return _set_value(text, value_node, child_path, new_value)
        if child_path and new_value is None:
            return text
        assert isinstance(node, yaml.MappingNode)
        return _replace_entry(text, node, entry_index, key_path, new_value)
    if new_value is None:
        return text
    return _insert_entry(text, node, key_path, new_value)


def _replace_entry(text: str, mapping: yaml.MappingNode, entry_index: int, key_path: KeyPath, new_value: Any) -> str:
    key_node, value_node = mapping.value[entry_index]
    start = key_node.start_mark.index
    end = _find_end_index(value_node)
    if not mapping.flow_style:
        return _replace_lines(text, start, end, key_node.start_mark.column, _format_block_entry(key_path, new_value))
    if new_value is not None:
        return text[:start] + _format_flow_entry(key_path, new_value) + text[end:]
    # Delete the comma too: everything up to the next key, or up to the closing brace.
    if entry_index + 1 < len(mapping.value):
        next_key_node, _ = mapping.value[entry_index + 1]
        end = next_key_node.start_mark.index
    else:
        end = mapping.end_mark.index - 1
    return text[:start] + text[end:]


def _insert_entry(text: str, node: yaml.Node | None, key_path: KeyPath, new_value: Any) -> str:
    """Insert an entry at the end of a mapping or of an empty document. Arms are numbered by their order."""
    if not isinstance(node, yaml.MappingNode) or not node.value:
        return _terminate_last_line(text) + _join_lines(_format_block_entry(key_path, new_value), column=0)
    first_key_node, _ = node.value[0]
    if node.flow_style:
        # The parsed nodes cannot locate the last value if it is an alias.
        index = max(token_end for _, token_end in _list_token_ranges(text) if token_end < node.end_mark.index)
        separator = " " if text[index - 1] == "," else ", "
        return text[:index] + separator + _format_flow_entry(key_path, new_value) + text[index:]
    text = _terminate_last_line(text)
    index = text.index("\n", _find_end_index(node) - 1) + 1
    new_lines = _join_lines(_format_block_entry(key_path, new_value), first_key_node.start_mark.column)
    return text[:index] + new_lines + text[index:]


def _find_end_index(node: yaml.Node) -> int:
    """Return the end of the text of `node`. The end mark of a block collection lies after its trailing comments."""
    if not isinstance(node, yaml.CollectionNode) or node.flow_style:
        return node.end_mark.index
    if isinstance(node, yaml.MappingNode):
        last_key_node, last_value_node = node.value[-1]
        return max(_find_end_index(last_key_node), _find_end_index(last_value_node))
    return _find_end_index(node.value[-1])


def _replace_lines(text: str, start: int, end: int, column: int, new_lines: list[str]) -> str:
    """Replace `text[start:end]`, which begins at `column`. Comments within that range move above `new_lines`."""
    lines = _find_comments(text, start, end) + new_lines
    if lines:
        line_separator = "\n" + " " * column
        return text[:start] + line_separator.join(lines) + text[end:]
    remaining_text = text[end:].lstrip(" ")
    if remaining_text.startswith("#"):
        return text[:start] + remaining_text
    # The line is now blank, so delete its indentation and its line ending.
    return text[:start].rstrip(" ") + remaining_text[1:]


def _find_comments(text: str, start: int, end: int) -> list[str]:
    """Return the comments in `text[start:end]`. They lie between tokens: a "#" within a string starts none."""
    comments = []
    gap_start = start
    for token_start, token_end in _list_token_ranges(text):
        if start <= token_start < end:
            comments += COMMENT_PATTERN.findall(text[gap_start:token_start])
            gap_start = max(gap_start, token_end)
    return comments


def _list_token_ranges(text: str) -> list[tuple[int, int]]:
    marks = ((token.start_mark, token.end_mark) for token in yaml.scan(text))
    return [(start_mark.index, end_mark.index) for start_mark, end_mark in marks if start_mark and end_mark]


def _terminate_last_line(text: str) -> str:
    return text + "\n" if text and not text.endswith("\n") else text


def _join_lines(lines: list[str], column: int) -> str:
    indentation = " " * column
    return "".join(f"{indentation}{line}\n" for line in lines)


def _nest_value(key_path: KeyPath, value: Any) -> Any:
    """Wrap `value` in one dictionary for each key: ("a", "b") gives {"a": {"b": value}}."""
    for key in reversed(key_path):
        value = {key: value}
    return value


def _format_block_entry(key_path: KeyPath, value: Any) -> list[str]:
    """Return the lines of a block mapping entry, or no lines if `value` is None."""
    if value is None:
        return []
    key_text = _format_flow_value(key_path[0])
    value = _nest_value(key_path[1:], value)
    if isinstance(value, dict):
        child_lines = [line for key, item in value.items() for line in _format_block_entry((key,), item)]
    elif isinstance(value, list) and len(_format_flow_value(value)) > MAX_FLOW_LIST_CHARACTERS:
        child_lines = [f"- {_format_flow_value(item)}" for item in value]
    else:
        return [f"{key_text}: {_format_flow_value(value)}"]
    return [f"{key_text}:", *(INDENT + line for line in child_lines)]


def _format_flow_entry(key_path: KeyPath, value: Any) -> str:
    return f"{_format_flow_value(key_path[0])}: {_format_flow_value(_nest_value(key_path[1:], value))}"


def _format_flow_value(value: Any) -> str:
    if isinstance(value, dict):
        entries = [_format_flow_entry((key,), item) for key, item in value.items() if item is not None]
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_format_flow_value, value)) + "]"
    # A string needs quotes if YAML would read it as another type, as it does "no" and "0123".
    if isinstance(value, str) and PLAIN_SCALAR_PATTERN.fullmatch(value) and yaml.safe_load(value) == value:
        return value
    return json.dumps(value, ensure_ascii=False)
