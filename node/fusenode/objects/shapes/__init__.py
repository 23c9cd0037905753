"""Rigid 3D shapes and their poses."""
