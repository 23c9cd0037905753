"""A lead-in is the packets since a video's last key frame, which a decoder needs to start."""

from collections.abc import Iterator

from fusewire import Message, Packet

MAX_PACKETS = 1800  # a minute, which is longer than cameras leave between key frames


class LeadIn:
    """Collects the lead-in of each topic. Iterating gives the packets in time order."""

    def __init__(self) -> None:
        self._packets: dict[str, list[Packet]] = {}

    def add(self, message: Message) -> None:
        """Takes the next message. Anything but a packet of inter-frame video is ignored."""
        if isinstance(message, Packet) and message.format != "jpeg":
            packets = self._packets.setdefault(message.topic, [])
            if message.key or message.missed or len(packets) >= MAX_PACKETS:
                packets.clear()
            if message.key or packets:
                packets.append(message)

    def __iter__(self) -> Iterator[Packet]:
        packets = (packet for packets in self._packets.values() for packet in packets)
        return iter(sorted(packets, key=lambda packet: packet.stamp_ns))
