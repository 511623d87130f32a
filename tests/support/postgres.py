"""A real PostgreSQL server on a free loopback port, for tests and benchmarks."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.support.servers import (
    LOOPBACK_ADDRESS,
    PROCESS_EXIT_TIMEOUT_SECONDS,
    find_executable,
    find_free_port,
    wait_until,
)

DATABASE_USER = "collector"
DATA_DIRECTORY_NAME = "data"


def find_binary_directory():
    debian_paths = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))  # Debian does not put it on PATH
    initdb_path = debian_paths[-1] if debian_paths else Path(find_executable("initdb", package="postgresql"))
    return initdb_path.parent


class Postgres:
    """A context manager that runs a server. `stop()` and `start()` restart it on the same port."""

    def __init__(self):
        self.port = find_free_port()
        self._directory = tempfile.TemporaryDirectory()
        self._database_count = 0
        self._system_user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL does not run as root
        self._binary_directory = find_binary_directory()
        self._address_arguments = ["-h", LOOPBACK_ADDRESS, "-p", str(self.port)]
        self._process = None

    def start(self):
        no_unix_socket = ["-k", ""]
        arguments = ["-D", DATA_DIRECTORY_NAME, *self._address_arguments, *no_unix_socket]
        self._process = subprocess.Popen(
            **self._build_process_options("postgres", *arguments), stderr=subprocess.DEVNULL
        )
        wait_until(lambda: self._run_client("pg_isready", "-d", "postgres").returncode == 0, description="PostgreSQL")

    def stop(self):
        self._process.send_signal(signal.SIGINT)  # fast shutdown, which does not wait for clients
        self._process.wait(PROCESS_EXIT_TIMEOUT_SECONDS)

    def create_database(self):
        """Create an empty database and return its URL."""
        name = f"test{self._database_count}"
        self._database_count += 1
        result = self._run_client("createdb", name)
        assert result.returncode == 0, result.stderr
        return f"postgresql://{DATABASE_USER}@{LOOPBACK_ADDRESS}:{self.port}/{name}"

    def _build_process_options(self, program, *arguments):
        command = [self._binary_directory / program, *arguments]
        return {"args": command, "user": self._system_user, "cwd": self._directory.name}

    def _run_client(self, program, *arguments):
        options = self._build_process_options(program, *self._address_arguments, "-U", DATABASE_USER, *arguments)
        return subprocess.run(**options, capture_output=True, timeout=PROCESS_EXIT_TIMEOUT_SECONDS)

    def __enter__(self):
        if self._system_user:
            shutil.chown(self._directory.name, self._system_user)
        arguments = ["--no-sync", "--auth=trust", f"--username={DATABASE_USER}", "--encoding=UTF8", "--no-locale"]
        options = self._build_process_options("initdb", *arguments, DATA_DIRECTORY_NAME)
        subprocess.run(**options, check=True, stdout=subprocess.DEVNULL, timeout=PROCESS_EXIT_TIMEOUT_SECONDS)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._directory.cleanup()
