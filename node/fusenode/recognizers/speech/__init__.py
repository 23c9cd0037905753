"""Connects `fusenode.speech` to files, commands and topics. Start at `kind.py`."""

DEFAULT_WHISPER = "openai/whisper-base.en"
