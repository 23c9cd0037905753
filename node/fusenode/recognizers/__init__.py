"""For each kind of recogniser, all that touches files and topics."""
