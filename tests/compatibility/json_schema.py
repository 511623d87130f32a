"""Compares two versions of a JSON Schema."""

# Their values map names to subschemas or references. A new version may add names.
NAMED_MAP_KEYWORDS = {"$defs", "properties", "mapping"}
# Their values list alternatives. A new version may add alternatives.
ALTERNATIVE_KEYWORDS = {"anyOf", "oneOf", "enum"}


def remove_descriptions(schema):
    if isinstance(schema, list):
        return [remove_descriptions(item) for item in schema]
    if isinstance(schema, dict):
        return {
            key: remove_descriptions(value)
            for key, value in schema.items()
            if not (key == "description" and isinstance(value, str))
        }
    return schema


def find_breaking_changes(released, current, path="#"):
    """Return the JSON pointer of each difference, other than an added definition, optional field or alternative."""
    keyword = path.rsplit("/", 1)[-1]
    if isinstance(released, dict) and isinstance(current, dict):
        keys = released.keys() if keyword in NAMED_MAP_KEYWORDS else released.keys() | current.keys()
        changes = []
        for key in sorted(keys):
            if key in released and key in current:
                changes += find_breaking_changes(released[key], current[key], f"{path}/{key}")
            else:
                changes.append(f"{path}/{key}")
        return changes
    if keyword in ALTERNATIVE_KEYWORDS:
        return [
            f"{path}/{index}"
            for index, alternative in enumerate(released)
            if all(find_breaking_changes(alternative, candidate) for candidate in current)
        ]
    return [] if released == current else [path]
