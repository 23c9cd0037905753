"""Probabilistic fusion of a visible and a thermal picture (Sharma, Leen and Pavel, 1999)."""

import lazy_loader

# The names in __init__.pyi load on first use, so that the options alone do not load Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
