"""Whole-word HMMs, trained on labelled clips."""
