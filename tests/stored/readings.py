"""Opens each stored file as a user would, and gives the results as plain values.

The release that writes a folder runs these same functions to store its results. They use only the
command line and what the manual documents, so that they outlast changes to the code's layout.
"""

import json
import shutil
import zlib
from functools import partial
from pathlib import Path

import av
import cv2
import msgpack
import numpy as np
import zmq
from mcap.reader import make_reader

import fusewire
from testbed.harness import START_S, Node, eventually, fusenode, until

RECORDED_TOPICS = ("camera/image", "ir/image", "mic/audio", "beat/event", "hottest/hypothesis")
# These depend on how the search went, and not on what the model knows.
_INCIDENTAL = {"file", "id", "revision", "parts", "alternatives", "stable"}


def output_of(folder, *arguments):
    result = fusenode(*arguments, cwd=folder)
    assert result.returncode == 0, result.stderr
    assert "damaged" not in result.stderr
    return result.stdout


def recognised(folder, model, inputs, options=()):
    files = sorted((folder / "inputs").glob(inputs))
    lines = output_of(folder, "recognize", f"models/{model}", *files, *options).splitlines()
    return [json.loads(line, object_hook=_essentials) for line in lines]


def _essentials(table):
    return {key: value for key, value in table.items() if key not in _INCIDENTAL}


def built_speech(folder):
    """A built model is large, so it is stored once, with what it has learned inside it."""
    models = folder / "models"
    without_learned = shutil.ignore_patterns("learned")
    shutil.copytree(models / "speech-learned", models / "speech-built", ignore=without_learned)
    return recognised(folder, "speech-built", "said.mkv")


def learned_speech(folder):
    return {
        "summary": json.loads(output_of(folder, "speech", "show", "models/speech-learned")),
        "said": recognised(folder, "speech-learned", "said*.mkv"),
    }


def calibration(folder, name):
    """Where warm spots of the IR picture land in the fused one."""
    pair = "inputs/blank.png", "inputs/spots.png"
    options = "--calibration", f"calibrations/{name}.json", "--no-align", "--method", "average"
    output_of(folder, "fuse", *pair, *options, "-o", f"{name}.png")
    fused = cv2.imread(str(folder / f"{name}.png"), cv2.IMREAD_GRAYSCALE)
    is_warm = fused > (np.median(fused) + fused.max()) / 2
    centres = cv2.connectedComponentsWithStats(is_warm.astype(np.uint8))[3][1:]
    return {"spots_px": sorted(centres.tolist(), key=sum)}


def replayed(folder, name):
    waits = [word for topic in RECORDED_TOPICS for word in ("--wait-for", topic)]
    with (
        Node("replay", f"recordings/{name}.mcap", "--rate", "max", *waits, cwd=folder) as node,
        fusewire.Subscriber(*RECORDED_TOPICS, endpoint=node.endpoint, keep_all=True) as subscriber,
    ):
        messages = {topic: [] for topic in RECORDED_TOPICS}
        for message in subscriber:
            messages[message.topic].append(_content(message))
        node.finish()
    return messages


def _content(message):
    content = {"kind": message.kind, "stamp": message.stamp_ns, "meta": message.meta}
    if isinstance(data := message.data, dict):
        return content | {"data": data}
    content |= {"shape": data.shape, "dtype": data.dtype.name}
    if message.topic == "camera/image":  # decoders differ in their rounding
        return content | {"levels": _thumbnail(data)}
    return content | {"crc": zlib.crc32(data.tobytes())}


def _thumbnail(pixels):
    return cv2.resize(pixels, (3, 2), interpolation=cv2.INTER_AREA).ravel().tolist()


def repeated(folder, name):
    """The traces decide which frames are fused, and the attachments how the result looks."""
    output_of(folder, "process", f"recordings/{name}.mcap", "--as-recorded", "-o", "repeated")
    results = folder / "repeated" / name
    with (results / "outputs.mcap").open("rb") as file:
        records = make_reader(file).iter_messages("/fusenode/header")
        # The JSON follows CDR's header and the string's length.
        headers = [json.loads(record.data[8:].rstrip(b"\0")) for _, _, record in records]
    with av.open(results / "fused.mp4") as video:
        pictures = [frame.to_ndarray(format="bgr24") for frame in video.decode(video=0)]
    fused = [header for header in headers if header["topic"] == "fused/image"]
    return [
        {"stamp": header["stamp_ns"], "inputs": header["inputs"], "levels": _thumbnail(picture)}
        for header, picture in zip(fused, pictures, strict=True)
    ]


def finished_job(folder):
    """A receipt holds absolute paths, so those are first moved to where the files are now."""
    results = folder / "processed" / "whole"
    receipt = (results / "job.json").read_text()
    written_in = Path(json.loads(receipt)["recording"]).parents[1]
    (results / "job.json").write_text(receipt.replace(str(written_in), str(folder)))
    before = (results / "outputs.mcap").stat()
    printed = process_job(folder)
    after = (results / "outputs.mcap").stat()
    return {"printed": printed, "left_alone": after.st_mtime_ns == before.st_mtime_ns}


def process_job(folder):
    options = "--model", "models/objects-views", "--colouring", "warm", "--end", 1
    return output_of(folder, "process", "recordings/whole.mcap", "-o", "processed", *options)


def remembered(folder):
    """The cameras show nothing now, so an alignment can only come from the state files."""
    (folder / "now-visible.raw").write_bytes(bytes(320 * 240))
    (folder / "now-ir.raw").write_bytes(bytes(160 * 120))
    with Node("run", "remembering.toml", cwd=folder) as node:
        topics = "memory/state", "side/memory/state", "ir/alignment"
        states = {topic: _first(node, topic).data for topic in topics}
        fused = _first(node, "fused/image")
        node.press_ctrl_c()
        assert "afresh" not in node.finish()
    files = {file.name: True for file in sorted((folder / "state").iterdir())}
    return states | {"alignment_revision": fused.meta["alignment_revision"], "files": files}


def _first(node, topic):
    with node.subscribe(topic) as subscriber:
        return subscriber.receive(START_S)


def launched(folder):
    with Node("run", "running.toml", cwd=folder) as node:
        options = _first(node, "options/state").data
        description = json.dumps(_first(node, "node/launch").data["launch"])
        shape = _first(node, "fused/image").data.shape
    settings = json.loads(description.replace(str(folder), "."))
    del settings["endpoint"]  # each run has its own
    return {"options": options, "settings": settings, "fused_shape": shape}


def checked(folder, host):
    lines = output_of(folder, "run", "site.toml", "--check", "--host", host).splitlines()
    return {line.partition(": ")[0]: True for line in lines}


def wire_frames(folder):
    """A plain ZeroMQ client sends the stored frames through a node to a subscriber."""
    stored = msgpack.unpackb((folder / "frames.msgpack").read_bytes())
    kinds = {topic.decode(): msgpack.unpackb(header)["kind"] for topic, header, _ in stored}
    with (
        Node("run", "idle.toml", cwd=folder) as node,
        node.subscribe(*kinds) as subscriber,
        zmq.Context.instance().socket(zmq.REQ) as control,
    ):
        control.linger, control.rcvtimeo = 0, START_S * 1000
        directory = plain_frames(node.endpoint, "node/directory")[2]
        control.connect(msgpack.unpackb(directory)["control"])

        def ask(request, *frames):
            control.send_multipart([msgpack.packb(request), *frames])
            reply = msgpack.unpackb(control.recv())
            assert "error" not in reply
            return reply

        eventually(lambda: all(ask({"op": "advertise", "kinds": kinds})["subscribers"].values()))
        contents = {}
        for frames in stored:
            ask({"op": "publish"}, *frames)
            message = until(subscriber, lambda message: message.topic not in contents)
            contents[message.topic] = _content(message)
    return contents


def plain_frames(endpoint, topic):
    with zmq.Context.instance().socket(zmq.SUB) as socket:
        socket.linger, socket.rcvtimeo = 0, START_S * 1000
        socket.connect(endpoint)
        socket.subscribe(topic)
        return socket.recv_multipart()


READINGS = {
    "speech-trained": partial(recognised, model="speech-trained", inputs="said*.mkv"),
    "speech-built": built_speech,
    "speech-learned": learned_speech,
    "objects-views": partial(recognised, model="objects-views", inputs="views.png"),
    "objects-kinds": partial(recognised, model="objects-kinds", inputs="kinds.png"),
    "objects-patches": partial(recognised, model="objects-patches", inputs="patches.png"),
    "objects-shapes": partial(
        recognised,
        model="objects-shapes",
        inputs="depth.png",
        options=("--intrinsics", "300,300,80,60"),
    ),
    "activity": partial(recognised, model="activity", inputs="activity-*.mkv"),
    **{f"calibration-{name}": partial(calibration, name=name) for name in ("found", "lenses")},
    **{f"replay-{name}": partial(replayed, name=name) for name in ("whole", "split", "joined")},
    **{f"repeat-{name}": partial(repeated, name=name) for name in ("whole", "split", "joined")},
    "job-receipt": finished_job,
    "state": remembered,
    "launch-running": launched,
    **{f"launch-{host}": partial(checked, host=host) for host in ("mast", "desk")},
    "wire": wire_frames,
}
