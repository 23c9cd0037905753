"""Finds and reads the frames of image files, for `images.ImageFiles`.

`folders` lists a source's files, and `names` matches those of different cameras. `frames` lists
the frames inside a file, with `flir` and `tiff` for the formats that can hold several.
"""
