"""Tells systemd how the node is doing, if systemd started it. See sd_notify(3)."""

import contextlib
import os
import socket

from fusewire.local.link import address_of


def is_service() -> bool:
    """Whether systemd started the node. Call it before a Notifier removes the variable."""
    return "NOTIFY_SOCKET" in os.environ


class Notifier:
    def __init__(self) -> None:
        self._address = address_of(os.environ.pop("NOTIFY_SOCKET", ""))  # not for our children

    def send(self, *lines: str) -> None:
        if self._address:
            with (
                socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as end,
                contextlib.suppress(OSError),
            ):
                end.sendto("\n".join(lines).encode(), socket.MSG_DONTWAIT, self._address)
