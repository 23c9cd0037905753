"""The named choices of image fusion."""

METHODS = ("map", "ml", "average", "select")
COLOURINGS = ("natural", "warm")
