"""Typed messages between a fusenode and other programs, over ZeroMQ and shared memory.

Each name is imported when it is first used, so a subscriber does not load the gateway, and the
`keys` command does not load numpy.
"""

import importlib
from typing import TYPE_CHECKING

from fusewire import topics as topics

_NAMES_BY_MODULE = {
    "control": ["fetch_finals"],
    "directory": ["read_directory"],
    "gateway.listeners": ["Network"],
    "endpoint": ["DEFAULT_ENDPOINT"],
    "errors": ["StreamEnded", "WireError"],
    "gateway.server": ["Gateway"],
    "messages": ["Audio", "Event", "Health", "Hypothesis", "Image", "Message", "Packet", "State"],
    "publisher": ["Publisher"],
    "subscriber": ["Subscriber"],
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

if TYPE_CHECKING:
    from fusewire.control import fetch_finals as fetch_finals
    from fusewire.directory import read_directory as read_directory
    from fusewire.endpoint import DEFAULT_ENDPOINT as DEFAULT_ENDPOINT
    from fusewire.errors import StreamEnded as StreamEnded
    from fusewire.errors import WireError as WireError
    from fusewire.gateway.listeners import Network as Network
    from fusewire.gateway.server import Gateway as Gateway
    from fusewire.messages import Audio as Audio
    from fusewire.messages import Event as Event
    from fusewire.messages import Health as Health
    from fusewire.messages import Hypothesis as Hypothesis
    from fusewire.messages import Image as Image
    from fusewire.messages import Message as Message
    from fusewire.messages import Packet as Packet
    from fusewire.messages import State as State
    from fusewire.publisher import Publisher as Publisher
    from fusewire.subscriber import Subscriber as Subscriber
else:
    __all__ = ["topics", *_MODULE_OF]

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'fusewire' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"fusewire.{_MODULE_OF[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
