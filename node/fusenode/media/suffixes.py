"""The file name endings of pictures and videos. Importing this loads no library."""

IMAGE_SUFFIXES = frozenset(
    {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
)
VIDEO_OUTPUT_SUFFIXES = (".mp4", ".mkv", ".mov", ".avi")
