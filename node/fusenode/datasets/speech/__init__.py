"""Transcribed clips on disk, and training, running and scoring speech models on them."""
