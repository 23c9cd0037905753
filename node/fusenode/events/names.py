"""The names of zones and rules, and the ids of alarms, which appear in paths and MQTT topics."""

import re
import zlib
from datetime import UTC, datetime

from fusenode.core.errors import InputError

MAX_LENGTH = 40
_ID = re.compile(r"(?P<time>\d{8}T\d{6}\.\d{3}Z)-(?P<rule>[\w-]{1,80})", re.ASCII)


def checked_name(name: object) -> str:
    """Returns a zone's or a rule's name, which may be any short line of text."""
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise InputError(f"{name!r:.50} is not a name; give one line of text")
    if len(name) > MAX_LENGTH:
        raise InputError(f"{name!r:.50} is too long; use at most {MAX_LENGTH} characters")
    return name


def safe_name(name: str) -> str:
    """Returns a form of `name` with only ASCII letters, digits, dashes and underscores.

    If that changes the name, a checksum is added, so that different names stay different.
    """
    safe = re.sub(r"[^\w-]+", "_", name, flags=re.ASCII)
    return name if safe == name else f"{safe.strip('_')}_{zlib.crc32(name.encode()):08x}"


def alarm_id(rule: str, start_ns: int) -> str:
    """Returns an id such as 20270104T181846.123Z-intruder. Ids sort by their time."""
    seconds, milliseconds = divmod(start_ns // 10**6, 1000)
    time = datetime.fromtimestamp(seconds, UTC).strftime("%Y%m%dT%H%M%S")
    return f"{time}.{milliseconds:03d}Z-{safe_name(rule)}"


def parse_id(text: str) -> tuple[datetime, str] | None:
    """Returns the time and the rule's safe name, or None if the text is not an alarm's id."""
    try:
        match = _ID.fullmatch(text)
        return (datetime.fromisoformat(match["time"]), match["rule"]) if match else None
    except ValueError:
        return None
