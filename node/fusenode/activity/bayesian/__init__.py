"""Bayesian classification by variational inference.

`network` trains a distribution over weights and samples predictions from it. `uncertainty`
measures how much those samples disagree, and chooses a threshold for that measure.
"""
