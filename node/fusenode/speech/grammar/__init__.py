"""Grammars: the sentences that may be said, what they mean, and how their words are pronounced.

`jsgf` parses a grammar's text into `expressions`, with its `numbers` spelled out. `automaton`
compiles those into a `Grammar`, and `meaning` finds a sentence's intent and slots. `pronouncing`
reads the dictionaries that give phone models the phones of each word, and `guessing` supplies
those that they lack.
"""
