"""What a webhook and an MQTT broker have in common."""

import ssl
from collections.abc import Mapping
from typing import Any

from fusenode.core.errors import InputError
from fusenode.events.rules.alarm import Alarm

TIMEOUT_S = 10.0


class RejectedError(Exception):
    """The receiver got an alarm and will never accept it, so that sending it again is useless."""


class Receiver:
    """Its methods may block, and raise OSError with a reason that a user can act on.

    Attributes:
        name: The launch file's table.
        settle_s: A receiver that fails so soon after it has accepted an alarm may have lost it.
    """

    name = ""
    settle_s = 0.0

    def connect(self, status: Mapping[str, Any]) -> None:
        """Connects, or starts again after an error. `status` is as on rules/status."""

    def wants_repeat(self) -> bool:
        """Whether to send the alarms of the last `settle_s` again. It checks the connection too."""
        return False

    def send(self, alarm: Alarm, snapshot: bytes | None) -> None:
        """Returns once the receiver has accepted the alarm."""
        raise NotImplementedError

    def show(self, status: Mapping[str, Any]) -> None:
        """Passes on the state of the rules and zones."""

    def close(self) -> None:
        """Disconnects."""


def tls_context(
    ca_file: str | None, cert_file: str | None = None, key_file: str | None = None
) -> ssl.SSLContext:
    """Always verifies the server: against `ca_file`, or else against the system's certificates."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
        if cert_file:
            context.load_cert_chain(cert_file, key_file, password="")
    except OSError as error:
        files = ", ".join(filter(None, (ca_file, cert_file, key_file)))
        raise InputError(
            f"cannot use {files}: {error.strerror}; give PEM files, and a key with no password"
        ) from None
    return context
