"""Matches what a user wrote to PortAudio's names, such as "HDA Intel: ALC892 Analog (hw:0,0)"."""

import re
from collections.abc import Sequence

# The card's number changes with the order of plugging in. The device's number on it does not.
_ADDRESS = re.compile(r" \(hw:\d+,(\d+)\)$")
# ALSA's standard converters, and its other names for the first card. PortAudio lists them all.
_ALSA_PLUGINS = re.compile(
    r"lavrate|samplerate|speexrate|speex|upmix|vdownmix|a52|oss|usbstream"
    r"|sysdefault|front|rear|side|center_lfe|surround\d+|iec958|spdif|hdmi|dmix|dsnoop"
)


def is_alsa_plugin(name: str) -> bool:
    """Returns whether this input only passes on the sound of another."""
    return bool(_ALSA_PLUGINS.fullmatch(name))


def matching(source: str, names: Sequence[str]) -> list[int]:
    """Returns the positions of the names that match `source` best, ignoring case.

    A whole name is best, then a part of a name, and then words that occur in it in that order.
    """
    source = source.casefold()
    words = ".*".join(map(re.escape, source.split()))

    def closeness(name: str) -> tuple[bool, ...]:
        forms = [form.casefold() for form in _forms(name)]
        has_words = re.search(words, f"{name}, ALSA".casefold())  # as `sounddevice` prints it
        return source in forms, any(source in form for form in forms), bool(has_words)

    best = max(map(closeness, names), default=())
    return [index for index, name in enumerate(names) if any(best) and closeness(name) == best]


def stable_source(name: str, names: Sequence[str]) -> str:
    """Returns a source that matches only `name`, if possible without the card's number."""
    return next((form for form in _forms(name) if len(matching(form, names)) == 1), name)


def _forms(name: str) -> tuple[str, str, str]:
    return _ADDRESS.sub("", name), _ADDRESS.sub(r" (hw:*,\1)", name), name
