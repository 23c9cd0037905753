"""`${env:NAME}` and `${file:PATH}`: references to secrets that are kept outside a launch file.

A launch keeps its references as they were written, so its description and its recordings hold no
secret. They are replaced only in the options of a part that runs on this host.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fusenode.core.errors import InputError
from fusenode.core.files import read_text
from fusenode.core.urls import SCHEME

# The first character distinguishes these from a shell's ${file:-default} and ${env:0:3}.
_REFERENCE = re.compile(
    r"(?P<escape>\$)?\$\{(?:env:(?P<variable>[A-Za-z_]\w*)|file:(?P<path>(?!\d)[\w./~][^{}]*))\}"
)


def references_in(text: str) -> Iterator[str]:
    return (match[0] for match in _REFERENCE.finditer(text) if not match["escape"])


def has_reference(text: str) -> bool:
    return any(references_in(text))


class Secrets:
    """Replaces references with their values. A relative path starts at `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.values: list[str] = []  # the secrets that were filled in, for hiding them in logs

    def fill_in(self, value: Any) -> Any:
        """Replaces the references in a text, or in lists and tables of any depth."""
        if isinstance(value, dict):
            return {key: self.fill_in(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.fill_in(item) for item in value]
        return self._fill_in_text(value) if isinstance(value, str) else value

    def _fill_in_text(self, text: str) -> str:
        filled, position = "", 0
        for match in _REFERENCE.finditer(text):
            filled, position = filled + text[position : match.start()], match.end()
            if match["escape"]:
                filled += match[0][1:]
                continue
            secret = self._read(match)
            self.values.append(secret)
            filled += quote(secret, safe="") if _is_within_url(filled, text[position:]) else secret
        return filled + text[position:]

    def _read(self, reference: re.Match[str]) -> str:
        if reference["path"]:
            path = self._folder / Path(reference["path"]).expanduser()
            secret, remedy = read_text(path).rstrip("\r\n"), f"write it into {path}"
        else:
            secret = os.environ.get(reference["variable"], "")
            remedy = f"set the environment variable {reference['variable']}"
        if not secret:
            raise InputError(f"{reference[0]} has no value; {remedy}")
        if re.search(r"[\0\ud800-\udfff]", secret):  # Python reads other encodings as surrogates
            raise InputError(f"{reference[0]} is not UTF-8 text; {remedy} again")
        return secret


def _is_within_url(before: str, after: str) -> bool:
    """Whether a secret here must be percent-encoded: anywhere in a URL but its host and port."""
    is_host = before.endswith(("://", "@")) and "@" not in after
    return bool(re.search(rf"{SCHEME}\S*$", before)) and not is_host
