"""Grammars: the sentences that may be said, and how their words are pronounced."""
