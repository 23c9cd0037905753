"""Converts the node's health and its recognised objects to ROS's standard messages."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fusewire.messages import Message
from fusewire.ros.cdr import header
from fusewire.ros.serial import Fields

OK, WARN, ERROR = range(3)


def diagnostics(health: Message) -> Fields:
    """A DiagnosticArray, with one status for each part."""
    statuses = [_status(name, part) for name, part in health.data["parts"].items()]
    return {"header": {"stamp": health.stamp_ns, "frame_id": ""}, "status": statuses}


def detections(hypothesis: Message) -> Fields:
    """A Detection2DArray."""
    head = header(hypothesis)
    found = [{"header": head, **_detection(item)} for item in hypothesis.data["objects"]]
    return {"header": head, "detections": found}


def best_pose(hypothesis: Message) -> Fields | None:
    """A PoseStamped of the best object that has a pose, in metres."""
    poses = [item["pose"] for item in hypothesis.data["objects"] if item.get("pose")]
    return {"header": header(hypothesis), "pose": _pose(poses[0])} if poses else None


def _status(name: str, part: Mapping[str, Any]) -> Fields:
    if part["phase"] == "finished":
        level, text = OK, "finished"
    elif part["phase"] != "running":
        level, text = ERROR if part["phase"] in ("restarting", "failed") else WARN, part["phase"]
    elif not part["alive"]:
        level, text = ERROR, "not answering"
    elif part.get("fault"):
        level, text = ERROR, part["fault"]
    elif not part["valid"]:
        level, text = WARN, "rejecting its input"
    else:
        level, text = (OK, "running") if part["freq_ok"] else (WARN, "stalled or skipping")
    values = {key: part[key] for key in ("skipped", "rejected", "restarts")}
    values["clock_jumps"] = part.get("clock_jumps", 0)
    for topic, flow in part["topics"].items():
        values |= {f"{topic} {key}": value for key, value in flow.items()}
    return {
        "level": level,
        "name": f"fusenode: {name}",
        "message": f"{text}: {part['error']}" if level and part["error"] else text,
        "hardware_id": "fusenode",
        "values": [{"key": k, "value": str(v)} for k, v in (values | part["status"]).items()],
    }


def _detection(item: Mapping[str, Any]) -> Fields:
    x, y, width, height = item.get("box") or (0, 0, 0, 0)
    center = {"position": {"x": x + width / 2, "y": y + height / 2}, "theta": 0}
    result = {
        "hypothesis": {"class_id": str(item["label"]), "score": item["score"]},
        "pose": {"pose": _pose(item.get("pose")), "covariance": [0] * 36},
    }
    return {
        "results": [result],
        "bbox": {"center": center, "size_x": width, "size_y": height},
        "id": "" if item.get("track") is None else str(item["track"]),
    }


def _pose(model_to_scene: Any) -> Fields:
    """For a unit quaternion q = (v, w) of the rotation R, 4 q q' is the matrix built here."""
    matrix = np.eye(4) if model_to_scene is None else np.reshape(model_to_scene, (4, 4))
    rotation = matrix[:3, :3]
    skew, trace = rotation - rotation.T, np.trace(rotation)
    outer = np.empty((4, 4))
    outer[:3, :3] = rotation + rotation.T + (1 - trace) * np.eye(3)
    outer[3] = outer[:, 3] = skew[2, 1], skew[0, 2], skew[1, 0], 1 + trace
    row = outer[np.argmax(np.diag(outer))]
    return {
        "position": dict(zip("xyz", matrix[:3, 3], strict=True)),
        "orientation": dict(zip("xyzw", row / np.linalg.norm(row), strict=True)),
    }
