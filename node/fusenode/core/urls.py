"""URLs as people type them, with passwords in them."""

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
_READINGS = (
    # By the standard, but with any later @ in a parameter's value.
    rf"({SCHEME})(?:([^/?#]*)@)?({_HOST})({_PORT})([/?][^@]*=.*|)",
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
        matches = (re.fullmatch(reading, text.strip(), re.DOTALL) for reading in _READINGS)
        scheme, login, host, port, rest = next(filter(None, matches)).groups("")
        return cls(scheme.lower(), login, host.lower(), port, rest)

    @property
    def is_rtsp(self) -> bool:
        return self.scheme in ("rtsp://", "rtsps://")

    def for_ffmpeg(self) -> str:
        login = quote(unquote_to_bytes(self.login), safe=":") + "@" if self.login else ""
        return f"{self.scheme}{login}{self.host}{self.port}{self.rest}"


def is_url(text: str) -> bool:
    return bool(re.match(SCHEME, text.strip()))


def keep_secret(secrets: Iterable[str]) -> None:
    """From now on, `masked` and `without_secrets` hide these. Of a URL, they hide the pieces."""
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
    """Cuts each URL down to its host and port: cameras take passwords anywhere else in it."""

    def cut(url: re.Match[str]) -> str:
        # What follows an @ in a parameter is no host, and may be half a password.
        is_unclear = re.search(r"[/?].*=", url["login"] or "")
        return url["scheme"] + ("..." if is_unclear else url["place"])

    # Not a node's own address; but a camera's, even with its slashes mistyped.
    scheme = rf"(?P<scheme>\b(?!tcp:|ipc:){SCHEME}|(?i:rtsps?|https?):[/\\]*)"
    place = rf"(?P<place>{_HOST}{_PORT})"
    return re.sub(rf"{scheme}(?P<login>.*@)?{place}\S*?(?=[:;,]?(?:\s|$))", cut, masked(text))


def hide_secrets_from_process_list() -> None:
    """Any user can read a command line. Python has its own copy, so the original may be changed."""
    try:
        arguments = Path("/proc/self/cmdline").read_bytes()
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return
    start, end = map(int, fields[_STAT_ARGUMENTS])
    words = (without_secrets(os.fsdecode(word)) for word in arguments.split(b"\0"))
    shown = b"\0".join(map(os.fsencode, words))
    if shown != arguments and start and end - start == len(arguments):
        ctypes.memmove(start, shown[: end - start - 1].ljust(end - start, b"\0"), end - start)
