"""What the supervisor has ordered so far. One thread takes the orders, and the loop obeys."""

import threading
from dataclasses import dataclass, field

from fusenode.core.parts import Clock


@dataclass
class Schedule:
    clock: Clock
    is_restart: bool = False  # an earlier process has run this part
    started_ns: int = 0  # when the order to start came
    end_ns: int | None = None
    loop_ns: int | None = None
    is_holding: bool = False  # a message is waiting for its stamp to come
    started: threading.Event = field(default_factory=threading.Event)
    finishing: threading.Event = field(default_factory=threading.Event)
