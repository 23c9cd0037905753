"""From whatever a thermal camera sends to a steady, white-hot, 8-bit picture."""

import lazy_loader

# The names in __init__.pyi load on first use, so that the settings alone do not load OpenCV.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
