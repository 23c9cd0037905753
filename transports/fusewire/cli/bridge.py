"""`fusenode bridge ros2` and `fusenode bridge foxglove`, which `fusewire` also offers."""

import argparse
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fusewire import topics
from fusewire.bridges.sensors import Sensors
from fusewire.endpoint import DEFAULT_ENDPOINT, default_endpoint, is_loopback
from fusewire.errors import WireError
from fusewire.gateway.local_users import LocalUsers
from fusewire.local.pool import keep_freed_memory
from fusewire.ros.sound import SoundFormat

_ROS_ARGS = "--ros-args"


def run(program: str, arguments: Sequence[str]) -> None:
    """Runs a bridge until Ctrl-C or SIGTERM. `arguments` start with "bridge"."""
    split = arguments.index(_ROS_ARGS) if _ROS_ARGS in arguments else len(arguments)
    options = _parser(program).parse_args(arguments[:split])
    keep_freed_memory()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        options.bridge(options, arguments[split:])


def _parser(program: str) -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument(
        "--endpoint",
        metavar="ADDRESS",
        default=default_endpoint(),
        help=f"the node's address; by default FUSENODE_ENDPOINT, or else {DEFAULT_ENDPOINT}",
    )
    shared.add_argument(
        "--calibration",
        metavar="RIG.json",
        type=Path,
        help="lenses for CameraInfo, if the node has none",
    )
    parser = argparse.ArgumentParser(program)
    commands = parser.add_subparsers(required=True, dest="command")
    commands.add_parser("keys", help="make and allow keys")  # only for --help; see keys.py
    bridge = commands.add_parser("bridge", help="connect a running node to ROS 2 or Foxglove")
    bridges = bridge.add_subparsers(required=True, dest="name")

    ros2 = bridges.add_parser(
        "ros2",
        parents=[shared],
        description="Publish a node's topics in ROS 2, and feed it from ROS 2.",
        epilog=f"ROS's own arguments go last: {_ROS_ARGS} -r __ns:=/robot -p use_sim_time:=true",
    )
    for option, content in (
        ("--camera", "an Image or CompressedImage topic, as the node's camera"),
        ("--ir", "the same, as its thermal camera"),
        ("--depth", "the same, as its depth camera, with camera_info beside it"),
        ("--mic", "an AudioData, AudioDataStamped or RawAudio topic, as its microphone"),
    ):
        ros2.add_argument(option, metavar="TOPIC", default="", help=content)
    ros2.add_argument(
        "--sensor",
        nargs=3,
        metavar=("NAME", "KIND", "TOPIC"),
        action="append",
        default=[],
        help="a further camera, thermal, depth or microphone, under its own name; repeatable",
    )
    ros2.add_argument("--mic-rate", metavar="HZ", type=int, help="for AudioData with no audio_info")
    ros2.add_argument(
        "--mic-channels", metavar="N", type=int, default=1, help="for the same; 1 by default"
    )
    ros2.set_defaults(bridge=_ros2)

    foxglove = bridges.add_parser(
        "foxglove", parents=[shared], description="Serve a node's topics to Foxglove."
    )
    foxglove.add_argument("--host", default="127.0.0.1", help="127.0.0.1 by default")
    foxglove.add_argument(
        "--insecure",
        action="store_true",
        help="allow an address other than loopback, with no password",
    )
    foxglove.add_argument("--port", metavar="N", type=int, default=8765, help="8765 by default")
    foxglove.add_argument(
        "--allow-origin",
        metavar="URL",
        action="append",
        default=[],
        help="another web page that may connect, such as http://localhost:8080; repeatable",
    )
    foxglove.add_argument(
        "--allow-user",
        metavar="NAME",
        action="append",
        default=[],
        help="another user of this machine who may connect; repeatable",
    )
    foxglove.set_defaults(bridge=_foxglove)
    return parser


def _ros2(options: argparse.Namespace, ros_arguments: Sequence[str]) -> None:
    sensors, sources = Sensors(options.calibration), _ros_sources(options)
    format = (
        None if options.mic_rate is None else SoundFormat(options.mic_rate, options.mic_channels)
    )
    try:
        from fusewire.bridges import ros2
    except ImportError as error:
        python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
        raise WireError(
            f"this {python} cannot import rclpy; source ROS's setup.bash, install fusewire for "
            "ROS's own Python, and run `python3 -m fusewire bridge ros2` (see docs/guides/ros.md)"
        ) from error
    ros2.serve(options.endpoint, sensors, sources, format, ros_arguments)


def _ros_sources(options: argparse.Namespace) -> dict[str, tuple[str, str]]:
    """Returns each sensor's kind and ROS topic, by its name."""
    usual = topics.DEFAULT_STREAMS
    sources = {name: (each["kind"], getattr(options, name)) for name, each in usual.items()}
    kinds = [kind for kind, _ in sources.values()]
    for name, kind, ros_topic in options.sensor:
        if kind not in kinds:
            raise WireError(f"{kind!r} is not a kind of sensor; choose from {', '.join(kinds)}")
        if name in sources:
            raise WireError(f"the sensor name {name!r} is taken; choose another")
        topics.check_name(topics.stream_of(name, kind))
        sources[name] = kind, ros_topic
    return sources


def _foxglove(options: argparse.Namespace, _ros_arguments: Sequence[str]) -> None:
    if not (options.insecure or is_loopback(options.host)):
        raise WireError(
            f"anybody who can reach {options.host} could watch and listen; "
            "use an SSH tunnel, or give --insecure"
        )
    sensors = Sensors(options.calibration)
    try:
        from fusewire.bridges import foxglove
    except ImportError as error:
        raise WireError(
            "the package websockets is not installed; run: "
            f"uv pip install --python {sys.executable} 'websockets>=15'"
        ) from error
    address, users = (options.host, options.port), LocalUsers(options.allow_user)
    foxglove.serve(options.endpoint, sensors, address, options.allow_origin, users)
