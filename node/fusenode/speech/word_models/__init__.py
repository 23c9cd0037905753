"""Whole-word HMMs, trained on labelled clips.

`plp` computes the audio features. `training` runs the steps: `corpus` prepares the clips,
`reestimation` finds the words' states, `augmentation` makes noisy copies for the audio mixtures,
and the lips are fitted to the audio's alignment. The result is a `word_model`.
"""
