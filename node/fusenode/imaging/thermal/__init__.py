"""Turns a thermal camera's frames into steady 8-bit pictures in which hotter is brighter.

`conditioner.ThermalConditioner` fills burnt-in captions with `masks`, and detects repeats. Then:

- For 16-bit counts, `defects` repairs dead pixels and `tone` maps the counts to grey levels.
- For 8-bit pictures, `palettes` undoes the camera's false colours.

`temperatures` and `planck` convert a source's values to temperatures, and `inspection` draws them.
`settings` holds the user's choices, `parameters` the tuned constants, and `lookup` a table look-up.
"""

import lazy_loader

# The names in __init__.pyi load on first use, so that the settings alone do not load OpenCV.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
