"""Finds the speaker's mouth in pictures, and scores HMM states from its appearance.

`face_detection` finds a face, and `face_tracking` follows it and crops the mouth.
`mouth_features` turns the crops into one feature vector for each audio frame, which `lip_model`
scores.
"""
