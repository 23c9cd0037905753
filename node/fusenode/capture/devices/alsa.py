"""Why a sound card is missing from PortAudio's list, which holds only what it could open."""

import errno
import os
import re
from collections.abc import Iterator
from pathlib import Path

from fusenode.capture.devices.v4l2 import unusable
from fusenode.core.errors import InputError

CARDS = Path("/proc/asound")
DEVICES = Path("/dev/snd")


def blocked_inputs() -> Iterator[tuple[str, InputError]]:
    """Each one's name, as PortAudio would give it, and what is in the way."""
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
        title = _found(rf"^ *{card} \[.*?\]: .*? - (.*)$", CARDS / "cards")
        name = f"{title}: {_found('^name: (.*)$', folder / 'info')} (hw:{card},{device})"
        yield name, unusable(path, number, "microphone", "audio")


def _found(pattern: str, file: Path) -> str:
    match = re.search(pattern, file.read_text(errors="replace"), re.MULTILINE)
    return match[1] if match else "-"
