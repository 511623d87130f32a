"""The result of one check of the `check` command."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

from edge_tracker.errors import UserError, describe_os_error


class CheckStatus(Enum):
    OK = "ok"
    WARNING = "warn"
    FAILURE = "FAIL"


@dataclass(frozen=True)
class CheckResult:
    status: CheckStatus
    detail: str
    exit_code: int = 0


# Returns an OK or WARNING result. It reports a failure by raising UserError or OSError.
Check = Callable[[], CheckResult]


def run_check(check: Check) -> CheckResult:
    try:
        return check()
    except (UserError, OSError) as error:
        return make_failure(error)


def make_failure(error: UserError | OSError) -> CheckResult:
    if isinstance(error, UserError):
        return CheckResult(CheckStatus.FAILURE, str(error), error.exit_code)
    return CheckResult(CheckStatus.FAILURE, describe_os_error(error), UserError.exit_code)
