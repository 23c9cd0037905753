"""The parts of hidden Markov models (HMMs) that word models and phone models share.

`topology` numbers the states, `mixtures` scores frames against them, and `viterbi` aligns frames
with a known sequence of states.
"""
