"""One line a message on standard error, from every process alike."""

import logging

from fusenode.core.urls import masked


class _MaskingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return str(masked(super().format(record)))


def log_to_stderr(speaker: str) -> None:
    prefix = speaker.replace("%", "%%")
    handler = logging.StreamHandler()
    handler.setFormatter(_MaskingFormatter(f"{prefix}: %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for package in ("fusenode", "fusewire"):
        logging.getLogger(package).setLevel(logging.INFO)
