"""Decoding and encoding of pictures and sound, and output to files and RTSP servers."""
