"""The streaming search, from the scores of HMM states to hypotheses."""
