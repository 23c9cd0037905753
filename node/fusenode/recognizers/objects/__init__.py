"""Connects `fusenode.objects` to files, commands and topics. Start at `kind.py`."""
