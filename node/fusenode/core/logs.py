"""Logs to standard error in the same format from every process, with secrets hidden."""

import logging

from fusenode.core.urls import masked


class _MaskingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return str(masked(super().format(record)))


def log_to_stderr(process_name: str) -> None:
    prefix = process_name.replace("%", "%%")
    handler = logging.StreamHandler()
    handler.setFormatter(_MaskingFormatter(f"{prefix}: %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for package in ("fusenode", "fusewire"):
        logging.getLogger(package).setLevel(logging.INFO)
