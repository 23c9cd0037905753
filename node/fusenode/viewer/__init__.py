"""The web page that shows a running node, and its server."""
