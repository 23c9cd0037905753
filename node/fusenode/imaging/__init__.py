"""Image fusion, registration and thermal conditioning. Arrays go in and arrays come out.

- `thermal` turns a thermal camera's frames into steady 8-bit pictures.
- `registration` finds where the thermal picture lies in the visible one.
- `calibration` holds that mapping, and reads and writes its file.
- `fusion` uses the mapping to combine both pictures into one.
- `pixels` and `eight_bit` convert pixel formats, and `stills` reads and writes image files.
"""
