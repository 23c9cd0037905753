"""Finds the sound inputs that PortAudio does not list because it could not open them."""

import errno
import os
import re
from collections.abc import Iterator
from pathlib import Path

from fusenode.capture.devices.v4l2 import device_error
from fusenode.core.errors import InputError

CARDS = Path("/proc/asound")
DEVICES = Path("/dev/snd")


def blocked_inputs() -> Iterator[tuple[str, InputError]]:
    """Yields the name of each such input, as PortAudio would give it, and why it cannot be used."""
    for folder in sorted(CARDS.glob("card[0-9]*/pcm*c")):
        card, device = folder.parent.name.removeprefix("card"), folder.name[3:-1]
        path = DEVICES / f"pcmC{card}D{device}c"
        if not path.exists():
            number = errno.ENOENT
        elif not os.access(path, os.R_OK | os.W_OK):
            number = errno.EACCES
        elif all(file.read_text().strip() != "closed" for file in folder.glob("sub*/status")):
            number = errno.EBUSY
        else:
            continue
        title = _first_match(rf"^ *{card} \[.*?\]: .*? - (.*)$", CARDS / "cards")
        name = f"{title}: {_first_match('^name: (.*)$', folder / 'info')} (hw:{card},{device})"
        yield name, device_error(path, number, "microphone", "audio")


def _first_match(pattern: str, file: Path) -> str:
    match = re.search(pattern, file.read_text(errors="replace"), re.MULTILINE)
    return match[1] if match else "-"
