"""Zones, rules and alarms, and what is done with an alarm: its delivery and its clip."""
