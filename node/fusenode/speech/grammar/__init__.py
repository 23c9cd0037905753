"""Grammars: the sentences that may be said, and how their words are pronounced.

`jsgf` parses a grammar's text into rules, and `automaton` compiles the rules into a `Grammar`.
`pronouncing` reads the dictionaries that give phone models the phones of each word.
"""
