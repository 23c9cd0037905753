"""Where fused pictures go besides topics: files, and an RTSP server."""
