"""Cameras and microphones that are attached to this machine."""
