"""When a part starts and ends. The thread that follows orders writes it, and the loop reads it."""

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
    is_holding: bool = False  # a message is held back until the time of its stamp
    started: threading.Event = field(default_factory=threading.Event)
    finishing: threading.Event = field(default_factory=threading.Event)
