"""The built-in sources of pictures and sound: devices, streams, files and a simulator."""
