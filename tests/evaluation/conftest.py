import json

import pytest


@pytest.fixture
def run_evaluate(run_cli):
    """Run `evaluate --json` and return the parsed scores."""

    def run_command(*arguments):
        result = run_cli("evaluate", *arguments, "--json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return run_command
