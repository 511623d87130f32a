"""Checks the manual against the code."""

import json
import re
from pathlib import Path

import jsonschema
import pytest

from benchmarks.__main__ import BENCHMARK_NAMES
from edge_tracker.cli import COMMANDS
from edge_tracker.config import Config, load_config
from edge_tracker.protocol.schema import MESSAGE_MODELS, build_json_schema

PROJECT_DIRECTORY = Path(__file__).parents[1]
PAGES = sorted([*PROJECT_DIRECTORY.glob("*.md"), *PROJECT_DIRECTORY.glob("docs/*.md")])
PAGES.append(PROJECT_DIRECTORY / "models" / "README.md")
PAGE_IDS = [str(page.relative_to(PROJECT_DIRECTORY)) for page in PAGES]


def read_page(relative_path):
    return (PROJECT_DIRECTORY / relative_path).read_text()


def list_code_spans(text):
    return set(re.findall(r"`([^`\n]+)`", text))


def list_first_column_names(text):
    """Return the code spans in the first column of every table."""
    return list_code_spans(" ".join(re.findall(r"(?m)^\| ([^|]+) \|", text)))


def list_code_blocks(text, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", text)


def get_section(text, heading):
    return text.split(f"\n## {heading}\n")[1].split("\n## ")[0]


def list_heading_anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)$", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def list_key_paths(schema, definitions, prefix=""):
    """Return the dotted paths of a JSON Schema's leaves, such as `cameras.NAME.calibration.points[].image`."""
    if "$ref" in schema:
        return list_key_paths(definitions[schema["$ref"].rsplit("/", 1)[-1]], definitions, prefix)
    paths = set()
    for name, subschema in schema.get("properties", {}).items():
        path = f"{prefix}.{name}".lstrip(".")
        paths |= list_key_paths(subschema, definitions, path) or {path}
    for alternative in [*schema.get("anyOf", ()), *schema.get("oneOf", ())]:
        paths |= list_key_paths(alternative, definitions, prefix)
    for subschema in [schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]:
        if isinstance(subschema, dict):
            paths |= list_key_paths(subschema, definitions, f"{prefix}.NAME")
    if isinstance(schema.get("items"), dict):
        paths |= list_key_paths(schema["items"], definitions, f"{prefix}[]")
    return paths


def test_configuration_tables_list_exactly_the_real_keys():
    schema = Config.model_json_schema()

    assert list_first_column_names(read_page("docs/configuration.md")) == list_key_paths(schema, schema["$defs"])


def test_documented_defaults_equal_real_defaults(tmp_path):
    rows = re.findall(r"(?m)^\| `([\w.]+)` \| `([^`]+)` \|", read_page("docs/configuration.md"))
    required_settings = {"mqtt": {"url": "mqtt://localhost"}, "cameras": {"NAME": {}}}
    default_config = load_config(overrides=required_settings)
    config_path = tmp_path / "config.yaml"

    assert len(rows) > 15
    for key_path, default_text in rows:
        settings = default_text
        for key in reversed(key_path.split(".")):
            settings = {key: settings}
        config_path.write_text(json.dumps(settings))
        assert load_config(config_path, overrides=required_settings) == default_config, key_path


@pytest.mark.parametrize("message_type", MESSAGE_MODELS)
def test_message_section_documents_every_field(message_type):
    text = read_page("docs/messages.md")
    schema = MESSAGE_MODELS[message_type].model_json_schema()
    key_paths = list_key_paths(schema, schema.get("$defs", {}))
    field_names = {name for path in key_paths for name in re.findall(r"\w+", path)}

    documented_names = list_code_spans(get_section(text, "Common fields") + get_section(text, message_type))

    assert field_names - documented_names == set()


@pytest.mark.parametrize("message_type", MESSAGE_MODELS)
def test_message_section_has_valid_example(message_type):
    [example] = list_code_blocks(get_section(read_page("docs/messages.md"), message_type), "json")

    MESSAGE_MODELS[message_type].model_validate_json(example)
    jsonschema.validate(json.loads(example), build_json_schema())


def test_readme_lists_exactly_the_real_commands():
    assert list_first_column_names(get_section(read_page("README.md"), "Commands")) == set(COMMANDS)


def test_readme_links_to_every_manual_page():
    readme = read_page("README.md")

    assert [page.name for page in PROJECT_DIRECTORY.glob("docs/*.md") if f"(docs/{page.name}" not in readme] == []


def test_architecture_lists_every_package():
    packages = {f"{path.parent.name}/" for path in PROJECT_DIRECTORY.glob("edge_tracker/*/__init__.py")}

    assert packages - list_first_column_names(read_page("docs/architecture.md")) == set()


def test_manual_names_every_benchmark():
    text = "\n".join(page.read_text() for page in PAGES)

    assert [name for name in BENCHMARK_NAMES if not re.search(rf"`{name}`|benchmarks[ .][\w ]*\b{name}\b", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=PAGE_IDS)
def test_relative_links_resolve(page):
    for relative_path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / relative_path if relative_path else page
        assert target.exists(), relative_path
        if anchor:
            assert anchor in list_heading_anchors(target), f"{relative_path}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=PAGE_IDS)
def test_yaml_and_python_examples_run(page, tmp_path):
    text = page.read_text()
    for example in list_code_blocks(text, "yaml"):
        (tmp_path / "example.yaml").write_text(example)
        load_config(tmp_path / "example.yaml")
    for example in list_code_blocks(text, "python"):
        exec(example, {})


def test_example_config_satisfies_broker_acl():
    config = load_config(PROJECT_DIRECTORY / "configs" / "junction.yaml")

    assert config.mqtt.username == config.sensor_id
