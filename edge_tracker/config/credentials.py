"""Resolves a username and password from configuration keys, a URL or a systemd credential."""

from __future__ import annotations

import os
import re
import stat
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from pydantic import Field, SecretStr, model_validator

from edge_tracker.config.fields import ConfigModel
from edge_tracker.errors import ConfigError

MAX_PASSWORD_LENGTH = 8192  # a broker's access token can be long
MAX_PATH_AT_SIGN_COUNT = 32
CONTAINER_SECRETS_DIRECTORY = Path("/run/secrets")  # Docker mounts these world-readable, within one container

_AMBIGUOUS_HOST_ERROR = (
    "the URL's host is ambiguous, because an @ follows a /, ? or #; "
    "write an @ in the path as %40, and percent-encode the password or set it with a key of its own"
)
_PORT_PATTERN = r"(?::\d{1,5})?"
_HOST_PATTERN = rf"(?:[\w.-]+|\[[\w:.%]+\]){_PORT_PATTERN}"
_BARE_NAME_PATTERN = rf"[\w-]+{_PORT_PATTERN}"
_IP_ADDRESS_PATTERN = rf"(?:\d+(?:\.\d+){{3}}|\[[\w:.%]+\]|localhost){_PORT_PATTERN}"


class SplitUrl(NamedTuple):
    url: str  # without the credentials
    username: str | None
    password: str | None


def split_credentials(url: str) -> SplitUrl:
    """Separate the percent-decoded username and password from `url`.

    `urlsplit` is not used, because it misses a password that contains an unescaped #, / or ?.
    Raises ConfigError if `url` has two plausible hosts, so that a password is never sent to the wrong one.
    """
    scheme, _, after_scheme = url.partition("://")
    separator_index = _find_credentials_separator(after_scheme)
    if separator_index < 0:
        return SplitUrl(url, username=None, password=None)
    userinfo = after_scheme[:separator_index]
    location = after_scheme[separator_index + 1 :]
    username, colon, password = userinfo.partition(":")
    return SplitUrl(f"{scheme}://{location}", unquote(username), unquote(password) if colon else None)


def _find_credentials_separator(after_scheme: str) -> int:
    """Return the index of the @ that precedes the host, or -1 if there are no credentials."""
    standard_index = _get_authority(after_scheme).rfind("@")
    # Every later @ is in the path or the query, unless the password has an unescaped #, / or ?.
    later_indices = [index for index in range(standard_index + 1, len(after_scheme)) if after_scheme[index] == "@"]
    if not later_indices or ":" not in _get_authority(after_scheme):
        return standard_index

    if len(later_indices) > MAX_PATH_AT_SIGN_COUNT:
        raise ConfigError(_AMBIGUOUS_HOST_ERROR)
    hosts = {index: _get_authority(after_scheme[index + 1 :]) for index in (standard_index, *later_indices)}
    indices = [index for index, host in hosts.items() if re.fullmatch(_HOST_PATTERN, host)]
    if standard_index in indices:
        after_host = after_scheme[standard_index + 1 + len(hosts[standard_index]) :]
        is_in_parameter = re.match(r"/[^@]*=", after_host)  # such as /live?user=name@example.org
        if is_in_parameter and (standard_index < 0 or not re.fullmatch(_BARE_NAME_PATTERN, hosts[standard_index])):
            return standard_index
    address_indices = [index for index in indices if re.fullmatch(_IP_ADDRESS_PATTERN, hosts[index])]
    has_only_bare_names_before = all(re.fullmatch(_BARE_NAME_PATTERN, hosts[index]) for index in indices[:-1])
    if len(indices) == 1 or (indices and address_indices == indices[-1:] and has_only_bare_names_before):
        return indices[-1]
    raise ConfigError(_AMBIGUOUS_HOST_ERROR)


def _get_authority(text: str) -> str:
    return re.split(r"[/?#]", text, maxsplit=1)[0]


class CredentialsConfig(ConfigModel):
    """The authentication keys of a camera or a broker."""

    username: str | None = Field(None, max_length=256)
    password: SecretStr | None = None
    password_file: Path | None = None
    password_env: str | None = None

    @model_validator(mode="after")
    def _validate_single_password_source(self) -> CredentialsConfig:
        password_sources = (self.password, self.password_file, self.password_env)
        if sum(source is not None for source in password_sources) > 1:
            raise ValueError("set only one of password, password_file and password_env")
        return self

    def resolve_credentials(self, url: str, key_path: str, credential_name: str) -> tuple[str | None, str | None]:
        """Return the username and the password.

        This section's keys take precedence, then `url`, then the systemd credential `credential_name`.
        `key_path` identifies the section in error messages, for example `cameras.north`.
        """
        split_url = split_credentials(url)
        username = self.username or split_url.username
        password = self._read_configured_password(key_path)
        if password is None:
            password = split_url.password
        if password is None and username:
            password = _read_systemd_credential(credential_name)
        if password is not None and not username:
            raise ConfigError(f"{key_path}.username: required when a password is set")
        return username, password

    def _read_configured_password(self, key_path: str) -> str | None:
        if self.password is not None:
            return self.password.get_secret_value()
        if self.password_env:
            if self.password_env not in os.environ:
                # The variable's name is omitted, since it may be a password entered under the wrong key.
                raise ConfigError(f"{key_path}.password_env: the environment variable is not set")
            return os.environ[self.password_env]
        if self.password_file:
            error_prefix = f"{key_path}.password_file"
            password = _read_password_file(self.password_file, error_prefix)
            if _is_readable_by_all_users(self.password_file):
                raise ConfigError(f"{error_prefix}: every user can read it; run `chmod o-r {self.password_file}`")
            return password
        return None


def _is_readable_by_all_users(path: Path) -> bool:
    resolved_path = path.resolve()
    if not resolved_path.is_file() or CONTAINER_SECRETS_DIRECTORY in resolved_path.parents:
        return False
    is_reachable = all(directory.stat().st_mode & stat.S_IXOTH for directory in resolved_path.parents)
    return is_reachable and bool(resolved_path.stat().st_mode & stat.S_IROTH)


def _read_systemd_credential(credential_name: str) -> str | None:
    credentials_directory = os.environ.get("CREDENTIALS_DIRECTORY")
    if not credentials_directory:
        return None
    path = Path(credentials_directory, credential_name)
    if not path.exists():
        return None
    return _read_password_file(path, error_prefix=f"credential {credential_name}")


def _read_password_file(path: Path, error_prefix: str) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_PASSWORD_LENGTH + 1)
    except OSError as error:
        raise ConfigError(f"{error_prefix}: {path}: {error.strerror}") from None
    except UnicodeError:
        raise ConfigError(f"{error_prefix}: {path}: not UTF-8 text") from None
    password = text.strip("\n")
    if len(text) > MAX_PASSWORD_LENGTH or "\n" in password:
        raise ConfigError(
            f"{error_prefix}: {path}: must contain only the password, "
            f"on one line of at most {MAX_PASSWORD_LENGTH} characters"
        )
    return password
