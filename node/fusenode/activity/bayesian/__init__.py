"""Bayesian classification by variational inference.

`network` holds a distribution over weights and samples predictions from it. `linear` finds that
distribution in closed form for a single layer. `uncertainty` measures how much the samples
disagree, and chooses a threshold for that measure.
"""
