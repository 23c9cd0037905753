"""Videos, images, sound files and bags as sources."""
