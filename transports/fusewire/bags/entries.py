"""The types that all bag readers return."""

from typing import NamedTuple


class Entry(NamedTuple):
    """One message of a bag, still serialised.

    Attributes:
        topic: Its ROS topic.
        typename: Its type as ROS 2 spells it, such as `sensor_msgs/msg/Image`.
        log_time_ns: When it was recorded, in nanoseconds.
        data: Its bytes, for `fusewire.ros.serial.deserialize`.
    """

    topic: str
    typename: str
    log_time_ns: int
    data: bytes | memoryview


class Topic(NamedTuple):
    """One topic of a bag.

    Attributes:
        typename: Its type as ROS 2 spells it.
        encoding: "cdr" or "ros1". An MCAP file may have others.
        messages: How many messages it has.
    """

    typename: str
    encoding: str
    messages: int


def ros2_typename(name: str) -> str:
    package, _, rest = name.partition("/")
    return f"{package}/msg/{rest}" if rest and "/" not in rest else name
