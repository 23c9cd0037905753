"""The streaming search, from the scores of HMM states to hypotheses.

`network` expands a grammar into HMM states. `weighting` combines the audio's and the lips'
scores for those states. `search` finds the best paths through the network, and `decoder` decides
when an utterance has ended and whether it was a command.
"""
