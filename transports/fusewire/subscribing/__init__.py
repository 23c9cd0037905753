"""The inside of a Subscriber: its connection, its queues and the recovery of missed messages."""
