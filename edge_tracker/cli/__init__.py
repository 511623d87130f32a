"""The command line.

Each command is a module with `add_arguments(parser)` and `run_command(args)`. Only the selected command's module is
imported, and it imports large libraries inside `run_command`, so that `--help` is fast.
"""

from __future__ import annotations

import argparse
import importlib
import os
import sys

from edge_tracker.cli.diagnostics import print_diagnostic
from edge_tracker.errors import UserError, describe_os_error

COMMANDS = {
    "run": "track road users and publish messages, to MQTT or as JSON lines",
    "track": "write a recording's raw boxes to a local file, for evaluation",
    "check": "validate a configuration, and with --live test the cameras, broker and model",
    "setup": "draw lines, zones and masks on a local web page",
    "review": "check a recording's counts against its video, on a local web page",
    "watch": "show sensors, their health and running counts in the terminal",
    "collect": "store the sensors' messages in a database",
    "report": "make a traffic report from stored messages",
    "model": "describe or quantize an ONNX detector",
    "bench": "time each stage, and estimate how many cameras this device supports",
    "evaluate": "score tracks or activities against ground truth",
}

# The optional dependencies that commands import, and the extra in pyproject.toml that installs each.
EXTRA_BY_PACKAGE = {
    "onnx": "quantize",
    "pg8000": "office",
    "rich": "office",
    "trackeval": "evaluate",
}

EXIT_FAILURE = 1
EXIT_INTERRUPTED = 130  # 128 + SIGINT, as shells report it.


def main(argv: list[str] | None = None) -> int:
    """Run the command that `argv` selects, and return the exit code."""
    # All matrices are small, and idle BLAS threads busy-wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if sys.stderr is None:  # Python's value for a descriptor that was closed at start-up
        sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115
    if sys.stdout is None:
        print_diagnostic("standard output is closed; to discard the output, redirect it to /dev/null")
        return EXIT_FAILURE
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    if argv is None:
        argv = sys.argv[1:]
    if argv[:1] == ["--"]:  # Only some versions of argparse accept it before a command.
        argv = argv[1:]
    # No top-level option takes a value, so the first argument that is not an option names the command.
    command_name = next((argument for argument in argv if not argument.startswith("-")), None)
    parser = _build_parser(command_name)
    args = parser.parse_args(argv)
    if args.version:
        from importlib.metadata import version

        print(f"edge-tracker {version('edge-tracker')}")
        return 0
    if args.command is None:
        parser.error("a COMMAND is required")
    return _run_handler(args)


def _build_parser(selected_command: str | None) -> argparse.ArgumentParser:
    """Return a parser that lists every command, and has the arguments of `selected_command` only."""
    parser = argparse.ArgumentParser(
        prog="edge-tracker",
        description="Counts road users on the device. It publishes counts and track metadata, and never an image.",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name == selected_command:
            module = importlib.import_module(f"edge_tracker.cli.{name}")
            module.add_arguments(subparser)
            subparser.set_defaults(handler=module.run_command)
    return parser


def _run_handler(args: argparse.Namespace) -> int:
    """Run the command. An error that the user can correct is printed as one line, without a traceback."""
    try:
        return args.handler(args) or 0
    except UserError as error:
        print_diagnostic(str(error))
        return error.exit_code
    except ModuleNotFoundError as error:
        print_diagnostic(_describe_missing_module(args.command, error.name or ""))
        return EXIT_FAILURE
    except BrokenPipeError:
        # Python flushes stdout at exit, which would raise the error again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_FAILURE
    except OSError as error:
        print_diagnostic(describe_os_error(error))
        return EXIT_FAILURE
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED


def _describe_missing_module(command_name: str, module_name: str) -> str:
    package_name = module_name.partition(".")[0]
    extra = EXTRA_BY_PACKAGE.get(package_name)
    if extra is None:
        return f"{command_name} needs {module_name}, which is not installed: reinstall edge-tracker"
    return f"{command_name} needs {package_name}: install edge-tracker with its [{extra}] extra"
