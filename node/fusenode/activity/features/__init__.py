"""Computes the video and audio features.

`extractor` passes pictures to `video` and sound to `audio`. Each runs a pretrained `backbone`
and returns observations. `person` describes whoever moves in the pictures. `windows` pools the
observations of one time window into a feature vector, and `kernel_basis` turns that vector into
the input of the variational network.
"""
