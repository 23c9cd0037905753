"""The commands `bridge` and `keys`. They use argparse, since ROS's Python has no Typer."""
