"""A node's endpoint, which serves any ZeroMQ client and decides who may connect."""
