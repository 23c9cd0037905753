"""Connects `fusenode.activity` to files, commands and topics. Start at `kind.py`."""
