import csv
import html
import re
from dataclasses import dataclass

import pytest

from tests.support.message_factory import format_json_lines


def extract_text(markup):
    """Return the text of `markup`, with tags and runs of whitespace replaced by one space."""
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


@dataclass(frozen=True)
class Report:
    markup: str
    tables: dict  # the rows of each CSV file, by file name without the extension

    @property
    def text(self):
        return extract_text(self.markup)

    @property
    def warnings(self):
        return [extract_text(markup) for markup in re.findall('<p class="warning">(.*?)</p>', self.markup)]

    def get_section_markup(self, heading):
        [section] = re.findall(rf"<section[^>]*>\s*<h2>{heading}\b.*?</section>", self.markup, re.DOTALL)
        return section

    def get_section_text(self, heading):
        return extract_text(self.get_section_markup(heading))

    def get_section_rows(self, heading):
        """Return the cell texts of each body row of the tables in the section with this `heading`."""
        markup = re.sub("<thead>.*?</thead>", "", self.get_section_markup(heading), flags=re.DOTALL)
        rows = re.findall(r"<tr\b[^>]*>(.*?)(?=<tr\b|</table>)", markup, re.DOTALL)
        return [[extract_text(cell) for cell in re.split(r"<t[hd]\b[^>]*>", row)[1:]] for row in rows]

    def get_key_metric(self, name):
        [markup] = re.findall(rf"<dt>{name}\s*<dd>(.*?)</div>", self.markup, re.DOTALL)
        return extract_text(markup)


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "report"


@pytest.fixture
def run_report(run_cli, output_directory):
    """Return a function that runs `edge-tracker report` on a path or a URL, and returns the Report."""

    def run_on_input(path_or_url, *options, time_zone="UTC"):
        result = run_cli("report", path_or_url, "--out", output_directory, "--timezone", time_zone, *options)
        assert result.exit_code == 0, result.stderr
        tables = {
            path.stem: list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))
            for path in output_directory.glob("*.csv")
        }
        return Report((output_directory / "index.html").read_text(encoding="utf-8"), tables)

    return run_on_input


@pytest.fixture
def make_report(run_report, tmp_path):
    """Return a function that makes a Report from messages, or from the bytes of a JSON Lines file."""

    def run_on_messages(messages, *options, time_zone="UTC"):
        input_path = tmp_path / "messages.jsonl"
        input_path.write_bytes(messages if isinstance(messages, bytes) else format_json_lines(messages).encode())
        return run_report(input_path, *options, time_zone=time_zone)

    return run_on_messages
