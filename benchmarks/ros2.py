"""1080p30 pictures to a reliable rclpy subscriber: through the bridge, and from rclpy itself.

    unshare -rn sh -c 'ip link set lo up && python benchmarks/ros2.py "$ROS_PYTHON"'

Latency runs from just before a picture is published until the subscriber's callback. The native
publisher sends one ready-made message over and over, which is the best that rclpy can do.
"""

import argparse
import array
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from itertools import islice

import numpy as np
from measure import FUSENODE, REPOSITORY, WARM_UP_FRAMES, print_latencies, running, ticks

SHAPE = (1080, 1920, 3)
TRANSPORTS = REPOSITORY / "transports"
PROFILE = TRANSPORTS / "fusewire" / "bridges" / "fastdds.xml"


def picture():
    return np.random.default_rng(0).integers(0, 256, SHAPE, np.uint8)


def ros_node(name):
    import rclpy
    from rclpy.signals import SignalHandlerOptions
    from sensor_msgs.msg import Image

    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    return rclpy, rclpy.create_node(name), Image


def subscribe(_frames):
    """Prints each picture's stamp and when it came."""
    rclpy, node, kind = ros_node("subscriber")

    def note(message):
        stamp = message.header.stamp
        print(stamp.sec * 10**9 + stamp.nanosec, time.time_ns(), flush=True)

    node.create_subscription(kind, "fused/image", note, 10)
    rclpy.spin(node)


def publish_natively(frames):
    """Prints each picture's stamp."""
    _, node, kind = ros_node("publisher")
    publisher = node.create_publisher(kind, "fused/image", 10)
    message = kind(height=SHAPE[0], width=SHAPE[1], encoding="bgr8", step=3 * SHAPE[1])
    message.data = array.array("B", picture().tobytes())
    while not publisher.get_subscription_count():
        time.sleep(0.05)
    for _ in islice(ticks(), frames):
        stamp_ns = time.time_ns()
        message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp_ns, 10**9)
        publisher.publish(message)
        print(stamp_ns)
    time.sleep(1)


def native(python, frames, profile=None):
    """Each contender returns when each picture left, by its stamp."""
    command = [python, __file__, python, "--role=publish", f"--frames={frames}"]
    environment = os.environ | ({"FASTRTPS_DEFAULT_PROFILES_FILE": str(profile)} if profile else {})
    stamps = subprocess.check_output(command, env=environment).split()
    return {int(stamp): int(stamp) for stamp in stamps}


def bridge(python, endpoint):
    environment = os.environ | {"PYTHONPATH": str(TRANSPORTS)}
    command = python, "-m", "fusewire", "bridge", "ros2", "--endpoint", endpoint
    return running(*command, env=environment, stderr=subprocess.DEVNULL)


def bridged(python, frames):
    import fusewire

    pixels, sent = picture(), {}
    with (
        fusewire.Gateway("tcp://127.0.0.1:0") as gateway,
        fusewire.Publisher({"fused/image": fusewire.Image}, endpoint=gateway.endpoint) as publisher,
        bridge(python, gateway.endpoint),
    ):
        while not publisher.subscriber_count("fused/image"):
            time.sleep(0.05)
        for _ in islice(ticks(), frames):
            stamp_ns = time.time_ns()
            sent[stamp_ns] = stamp_ns
            publisher.publish(fusewire.Image("fused/image", pixels, stamp_ns))
        time.sleep(1)
    return sent


def bridged_beside_fusion(python, frames):
    """A whole node on the same cores. Here latency runs from when fusewire delivers the frame."""
    import cv2

    import fusewire
    from fusenode.capture.scene import Scene

    with tempfile.TemporaryDirectory() as folder:
        # From files that are cheap to read, as drawing a 1080p scene would take a whole core.
        scene = Scene(SHAPE[1::-1], 0)
        cv2.imwrite(f"{folder}/camera.ppm", scene.visible(0.0))
        cv2.imwrite(f"{folder}/ir.pgm", scene.ir(0.0))
        sources = "--camera", f"{folder}/camera.ppm", "--ir", f"{folder}/ir.pgm"
        options = "--loop", "--no-align", "--wait-for", "fused/image"
        with (
            bridge(python, fusewire.DEFAULT_ENDPOINT),
            running(FUSENODE, "run", *sources, *options, stderr=subprocess.DEVNULL),
        ):
            with fusewire.Subscriber("camera/image") as started:  # once ROS has subscribed
                started.receive(60)
            with fusewire.Subscriber("fused/image", borrow=True, keep_all=True) as fused:
                sent = {frame.stamp_ns: time.time_ns() for frame in islice(fused, frames)}
                time.sleep(1)
    print(f"fusion gave {1e9 * (frames - 1) / np.ptp(list(sent)):.1f} Hz", file=sys.stderr)
    return sent


def compare(python, frames, rounds):
    contenders = {
        "Native rclpy publisher": native,
        "Native, with the bridge's Fast DDS profile": partial(native, profile=PROFILE),
        "Bridge": bridged,
        "Bridge, beside a running node": bridged_beside_fusion,
    }
    latencies_ns = defaultdict(list)
    for name, contender in [*contenders.items()] * rounds:
        with running(python, __file__, python, "--role=subscribe", stdout=subprocess.PIPE) as sink:
            sent = list(contender(python, WARM_UP_FRAMES + frames).items())[WARM_UP_FRAMES:]
            sink.terminate()
            came = dict(map(int, line.split()) for line in sink.stdout)
        latencies_ns[name] += [came[stamp] - left_ns for stamp, left_ns in sent if stamp in came]
    print_latencies(
        "Publisher, and pictures received",
        {f"{name}: {len(got)} of {rounds * frames}": got for name, got in latencies_ns.items()},
    )


if __name__ == "__main__":
    roles = {"subscribe": subscribe, "publish": publish_natively}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ros_python", help="an interpreter with rclpy, pyzmq and msgpack")
    parser.add_argument("--frames", type=int, default=300, help="in each round")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--role", choices=roles, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.role:
        roles[options.role](options.frames)
    else:
        compare(options.ros_python, options.frames, options.rounds)
