"""The bridges that connect a running node to ROS 2 and to Foxglove."""
