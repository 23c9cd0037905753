"""Delivers alarms to a webhook and to an MQTT broker, at least once."""
