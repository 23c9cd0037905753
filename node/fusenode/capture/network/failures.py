"""Moved to fusenode.media.stream_errors. Delete this once runtime/part/waiting.py imports that."""

from fusenode.media.stream_errors import BadLogin, login_waits_s

__all__ = ["BadLogin", "login_waits_s"]
