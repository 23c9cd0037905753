"""Probabilistic fusion of a visible picture with up to three others (Sharma et al., 1999).

`image_fusion.ImageFusion` takes each set of frames through these steps:

1. `imager_input` conditions each further imager's frame. It moves a slow one on with `prediction`,
and warps it onto the visible picture with `placement`. `exposure` lifts a dark visible picture.
2. `estimation` fuses the grey pictures, on a Laplacian pyramid from `pyramid`. The methods
"average" and "select" use `fixed_rules` instead. `sharpening` sharpens warm bodies.
3. `colour` restores the visible picture's colour.

`result` defines what is returned, `options` the user's choices, and `parameters` the tuned
constants.
"""

import lazy_loader

# The names in __init__.pyi load on first use, so that the options alone do not load Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
