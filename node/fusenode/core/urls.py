"""Parses URLs as people type them, and hides the passwords in them."""

import ctypes
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, unquote_to_bytes

SCHEME = r"[A-Za-z][A-Za-z0-9+]*://"
_HOST = r"(?:\[[\w:.%]+\]|[\w.-]*)"
_PORT = r"(?::\d+)?"
_URL_PATTERNS = (
    # The standard form, in which a later @ may only be part of a query parameter's value.
    rf"({SCHEME})(?:([^/?#]*)@)?({_HOST})({_PORT})([/?][^@]*=.*|)",
    # Otherwise, the login extends to the last @, so a password may hold /, ? and #.
    rf"({SCHEME})(?:(.*)@)?({_HOST})({_PORT})(.*)",
)
_STAT_ARGUMENTS = slice(45, 47)  # fields 48 and 49 of proc_pid_stat(5), counted from the third
_SHORTEST_SECRET = 4  # hiding a shorter text wherever it occurs would ruin every message

_secrets: set[str] = set()  # those that this process has been given


class Url(NamedTuple):
    scheme: str  # in lower case, with ://
    login: str
    host: str
    port: str  # with its colon
    rest: str

    @classmethod
    def parse(cls, text: str) -> "Url":
        """A password may hold any character, as it is or percent-encoded."""
        matches = (re.fullmatch(pattern, text.strip(), re.DOTALL) for pattern in _URL_PATTERNS)
        scheme, login, host, port, rest = next(filter(None, matches)).groups("")
        return cls(scheme.lower(), login, host.lower(), port, rest)

    @classmethod
    def parse_web(cls, text: str) -> "Url":
        """As `parse`, but an address that starts without a login may have an @ in its path."""
        if match := re.fullmatch(rf"({SCHEME}{_HOST}{_PORT})([/?].*)", text.strip(), re.DOTALL):
            return cls.parse(match[1])._replace(rest=match[2])
        return cls.parse(text)

    @property
    def is_rtsp(self) -> bool:
        return self.scheme in ("rtsp://", "rtsps://")

    def for_ffmpeg(self) -> str:
        login = quote(unquote_to_bytes(self.login), safe=":") + "@" if self.login else ""
        return f"{self.scheme}{login}{self.host}{self.port}{self.rest}"


def is_url(text: str) -> bool:
    return bool(re.match(SCHEME, text.strip()))


def keep_secret(secrets: Iterable[str]) -> None:
    """Makes `masked` and `without_secrets` hide these texts; for a URL, its password and path."""
    for secret in secrets:
        pieces = [secret]
        if is_url(secret):
            url = Url.parse(secret)
            pieces = [url.login.partition(":")[2], url.rest]
            pieces += [unquote(piece) for piece in pieces]
        for piece in pieces:
            if len(piece) >= _SHORTEST_SECRET:
                _secrets.update((piece, quote(piece, safe=""), repr(piece)[1:-1]))


def masked(value: Any) -> Any:
    """Hides this process's secrets in a text, or in lists and tables of any depth."""
    if isinstance(value, dict):
        return {key: masked(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [masked(item) for item in value]
    if isinstance(value, str):
        for secret in sorted(_secrets, key=len, reverse=True):
            value = value.replace(secret, "***")
    return value


def without_secrets(text: str) -> str:
    """Reduces each URL to its host and port, since any other part may hold a camera's password."""

    def cut(url: re.Match[str]) -> str:
        # The text after an @ in a query parameter is not a host, and may be part of a password.
        is_unclear = re.search(r"[/?].*=", url["login"] or "")
        return url["scheme"] + ("..." if is_unclear else url["place"])

    # A node's own address is left alone. A camera's is cut even if its slashes are mistyped.
    scheme = rf"(?P<scheme>\b(?!tcp:|ipc:){SCHEME}|(?i:rtsps?|https?):[/\\]*)"
    place = rf"(?P<place>{_HOST}{_PORT})"
    return re.sub(rf"{scheme}(?P<login>.*@)?{place}\S*?(?=[:;,]?(?:\s|$))", cut, masked(text))


def hide_secrets_from_process_list() -> None:
    """Overwrites the secrets in this process's command line, which any user can read with `ps`.

    `sys.argv` is a copy, and is not affected.
    """
    try:
        arguments = Path("/proc/self/cmdline").read_bytes()
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return
    if len(fields) < _STAT_ARGUMENTS.stop:  # An emulator such as QEMU gives fewer fields.
        return
    start, end = map(int, fields[_STAT_ARGUMENTS])
    words = (without_secrets(os.fsdecode(word)) for word in arguments.split(b"\0"))
    shown = b"\0".join(map(os.fsencode, words))
    if shown != arguments and start and end - start == len(arguments):
        ctypes.memmove(start, shown[: end - start - 1].ljust(end - start, b"\0"), end - start)
