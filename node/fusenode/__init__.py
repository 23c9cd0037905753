"""Streaming sensor fusion for camera, thermal IR and microphone."""

import lazy_loader

# The names are listed in __init__.pyi. Each loads on first use, so that a capture process or
# `--help` never pays for Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
