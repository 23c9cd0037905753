"""Keeps a running rig aligned.

`aligner` checks each pair of frames with `drift_tracker`, which is fast and also follows slow
drift. When that check fails, it searches for a new mapping, as often as `backoff` allows.
"""
