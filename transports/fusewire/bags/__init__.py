"""Readers for ROS bags and MCAP files."""
