"""Offers this node's pictures compressed, as `node/jpeg/TOPIC` and `node/lossless/TOPIC`."""

from functools import partial

from fusenode.core.parts import Clock
from fusenode.hosts import coding
from fusenode.hosts.compressions import CODINGS, coded_topic
from fusenode.hosts.relay import Relay, Route
from fusewire import Image, Packet, Subscriber, topics


class Coder(Relay):
    def __init__(self, endpoint: str) -> None:
        self._node = Subscriber(topics.DIRECTORY, endpoint=endpoint)

    def routes(self, clock: Clock) -> dict[str, Route]:
        directory, routes = self._node.directory, {}
        for topic, listing in directory.topics.items() if directory else ():
            if listing.kind == Image.kind and not listing.relayed:
                for compression in CODINGS:
                    name = coded_topic(topic, compression)
                    encode = partial(coding.encode, topic=name, lossy=compression == "jpeg")
                    routes[name] = Route(Packet, self._node.endpoint, topic, encode)
        return routes
