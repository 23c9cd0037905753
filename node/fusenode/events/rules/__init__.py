"""Rules, which turn hypotheses, temperatures and health into alarms. They hold no clock."""
