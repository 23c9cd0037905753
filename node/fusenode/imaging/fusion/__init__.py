"""Probabilistic fusion of a visible and a thermal picture (Sharma, Leen and Pavel, 1999).

`image_fusion.ImageFusion` takes each pair of frames through these steps:

1. `placement` resizes the visible picture and warps the IR one onto it.
2. `estimation` fuses the two grey pictures, on a Laplacian pyramid from `pyramid`. The methods
"average" and "select" use `fixed_rules` instead.
3. `colour` restores the visible picture's colour.

`result` defines what is returned, `options` the user's choices, and `parameters` the tuned
constants.
"""

import lazy_loader

# The names in __init__.pyi load on first use, so that the options alone do not load Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
