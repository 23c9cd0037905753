"""The ROS 2 bridge. It exchanges CDR bytes with rclpy, and builds no Python message objects."""

import logging
import os
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import rclpy
from rclpy.exceptions import InvalidTopicNameException
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from fusewire.bridges.forwarder import TICK_S, BridgeChannel, Forwarder
from fusewire.bridges.outputs import Output
from fusewire.bridges.ros2_inputs import Inputs, message_class
from fusewire.bridges.sensors import Sensors
from fusewire.errors import WireError
from fusewire.ros import sound, types
from fusewire.ros.serial import Fields, serialize

log = logging.getLogger("fusewire")

_PICTURE_DEPTH, _OTHER_DEPTH = 10, 100
_PROFILE = Path(__file__).with_name("fastdds.xml")
_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_PROFILE_FILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")
_NEEDED_SHM_BYTES = 128 << 20  # twice the profile's segment; Docker gives 64 MB in all


def serve(
    endpoint: str,
    sensors: Sensors,
    sources: Mapping[str, tuple[str, str]],
    format: sound.SoundFormat | None,
    ros_arguments: Sequence[str],
) -> None:
    """Runs until interrupted. `sources` gives each sensor's kind, and its ROS topic or ""."""
    _enlarge_dds_shared_memory()
    with ExitStack() as stack:
        try:
            rclpy.init(args=list(ros_arguments), signal_handler_options=SignalHandlerOptions.NO)
        except RuntimeError as error:
            cause = str(error).partition(", at ")[0]
            raise WireError(f"ROS does not start: {' '.join(cause.split())}") from error
        stack.callback(rclpy.shutdown)
        node = rclpy.create_node("fusenode")
        stack.callback(node.destroy_node)
        named = {
            name: (kind, ros_topic)
            for name, (kind, default) in sources.items()
            if (ros_topic := node.declare_parameter(name, default).value)
        }
        ros_topics = [ros_topic for _, ros_topic in named.values()]
        try:
            inputs = Inputs(node, named, sensors, format)
            taken = set(map(node.resolve_topic_name, ros_topics))
        except (InvalidTopicNameException, RuntimeError) as error:
            raise WireError(f"one of {', '.join(ros_topics)} is not a ROS topic name") from error
        stack.callback(inputs.close)
        open_channel = partial(_open_channel, node, inputs=taken)
        forwarder = Forwarder(endpoint, sensors, open_channel, leave_out=inputs.topics)
        stack.callback(forwarder.close)
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        log.info("bridging %s as the ROS node %s", endpoint, node.get_fully_qualified_name())
        while True:
            forwarder.tick()
            inputs.tick(endpoint if forwarder.has_seen_node else None)
            # Not a ROS timer, because that stops whenever simulated time stops.
            tick_s = time.monotonic() + TICK_S
            while (wait_s := tick_s - time.monotonic()) > 0:
                executor.spin_once(wait_s)


def _enlarge_dds_shared_memory() -> None:
    """A 1080p picture overflows Fast DDS's default shared memory, and many are lost."""
    if any(map(os.environ.get, _PROFILE_VARIABLES)) or any(map(os.path.exists, _PROFILE_FILES)):
        return
    if Path("/dev/shm").is_dir() and shutil.disk_usage("/dev/shm").free >= _NEEDED_SHM_BYTES:
        os.environ.update(dict.fromkeys(_PROFILE_VARIABLES, str(_PROFILE)))
    else:
        log.warning(
            "large pictures may be lost; give /dev/shm %d MiB free", _NEEDED_SHM_BYTES >> 20
        )


def _open_channel(node: Any, output: Output, inputs: set[str]) -> BridgeChannel | None:
    name = node.resolve_topic_name(output.name)
    if name in inputs:
        raise WireError(f"{name} would be both read and written; add --ros-args -r __ns:=/fusenode")
    try:
        kind = message_class(output.typename)
    except WireError as error:
        log.info("leaving out %s: %s", name, error)
        return None
    depth = _PICTURE_DEPTH if output.typename == types.IMAGE else _OTHER_DEPTH
    publisher = node.create_publisher(kind, output.name, depth)

    def send(fields: Fields, _stamp_ns: int) -> None:
        if output.typename == types.DIAGNOSTICS:  # aggregators judge their age by ROS's clock
            fields["header"]["stamp"] = node.get_clock().now().nanoseconds
        publisher.publish(serialize(output.typename, fields))

    return BridgeChannel(lambda: publisher.get_subscription_count() > 0, send)
