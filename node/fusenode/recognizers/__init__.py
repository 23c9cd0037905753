"""Connects each method to files, commands and topics.

Each kind's package has `kind.py`, which implements `core.recognizers.RecognizerKind`, and
`worker.py`, which runs a model in a node. The modules beside them are shared by all kinds.
"""
