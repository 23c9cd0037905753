"""What a bridge knows about the node's sensors and recognisers: names, frame ids and lenses."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from fusewire import topics
from fusewire.errors import WireError
from fusewire.messages import Image, Message, State
from fusewire.ros import camera_info, cdr
from fusewire.ros.serial import Fields


class Sensors:
    """Follows the description on `node/launch`, and assumes the default names until it arrives.

    Args:
        calibration: A calibration file, for the lenses that the node does not state.

    Attributes:
        frame_ids: The frame id of each sensor that ROS feeds, by the sensor's name.
        driver_infos: The CameraInfo that a ROS driver publishes for each of those sensors.

    Raises:
        WireError: The calibration file cannot be read.
    """

    def __init__(self, calibration: Path | None = None) -> None:
        self.frame_ids: dict[str, str] = {}
        self.driver_infos: dict[str, Fields] = {}
        self._given_calibration = _read_calibration(calibration) if calibration else None
        self.follow({})

    @property
    def calibrated(self) -> frozenset[str]:
        """The names of the sensors whose lens is known."""
        return frozenset(self._lens_infos)

    def follow(self, description: Mapping[str, Any]) -> None:
        """Takes the names and the calibration from a `node/launch` message's data."""
        streams = description.get("streams", topics.DEFAULT_STREAMS)
        recognizers = topics.DEFAULT_RECOGNIZERS | description.get("recognizers", {})
        fusion = description.get("launch", {}).get("fusion") or {}
        inputs = fusion.get("inputs") or [_default_input(streams, k) for k in ("camera", "ir")]
        self._fused_view, self._fused_second = inputs[0], next(iter(inputs[1:]), "")
        self._names = {stream["topic"]: name for name, stream in streams.items()}
        self._names |= dict.fromkeys((topics.FUSED, topics.VARIANCE), self._fused_view)
        for recognizer in recognizers.values():
            if recognizer["inputs"]:
                self._names[recognizer["topic"]] = self.name_of(recognizer["inputs"][0])
        self.object_topics = {r["topic"] for r in recognizers.values() if r["kind"] == "objects"}
        self.speech_topics = {r["topic"] for r in recognizers.values() if r["kind"] == "speech"}
        self._lens_infos: dict[str, Fields] = {}
        if self._given_calibration:
            self._calibrate(self._given_calibration, self._fused_second)
        if path := fusion.get("calibration"):
            with suppress(WireError):  # the node may be on another machine
                self._calibrate(_read_calibration(Path(path)), self._fused_second)

    def name_of(self, topic: str) -> str:
        """Returns the sensor whose view a topic shows, such as the camera for `fused/image`."""
        return self._names.get(topics.pictures_of(topic)) or cdr.sensor_of(topic)

    def observe(self, message: Message) -> None:
        """Stores any lens that the message states, and gives it a frame id if it has none."""
        sensor = self.name_of(message.topic)
        if isinstance(message, State) and message.topic == topics.alignment_of(sensor):
            self._calibrate(message.data["calibration"], sensor)
        elif isinstance(message, Image) and "intrinsics" in message.meta:
            fx, fy, cx, cy = message.meta["intrinsics"]
            lens = {"camera_matrix": [fx, 0, cx, 0, fy, cy, 0, 0, 1], "distortion": []}
            self._lens_infos[sensor] = camera_info.from_lens(lens, message.data.shape[1::-1])
        message.meta = {"frame_id": self.frame_ids.get(sensor, sensor), **message.meta}

    def camera_info(self, image: Image) -> Fields:
        """Returns the CameraInfo for a picture, scaled to its size."""
        sensor = self.name_of(image.topic)
        info = self.driver_infos.get(sensor)
        if not (info and info["k"][0]):
            info = self._lens_infos.get(sensor, camera_info.UNCALIBRATED)
        height, width = image.data.shape[:2]
        return camera_info.resized(info, width, height) | {"header": cdr.header(image)}

    def _calibrate(self, calibration: Mapping[str, Any], aligned_sensor: str) -> None:
        lenses = _lenses_of(calibration)
        for side, sensor in (("visible", self._fused_view), ("ir", aligned_sensor)):
            if side in lenses:
                self._lens_infos[sensor] = lenses[side]


def _default_input(streams: Mapping[str, Any], usual_name: str) -> str:
    """Returns `usual_name`, or the first sensor of the same kind if none has that name."""
    kind = topics.DEFAULT_STREAMS[usual_name]["kind"]
    of_kind = (name for name, stream in streams.items() if stream["kind"] == kind)
    return usual_name if usual_name in streams else next(of_kind, usual_name)


def _lenses_of(calibration: Mapping[str, Any]) -> dict[str, Fields]:
    return {
        side: camera_info.from_lens(lens, calibration.get(f"{side}_size"))
        for side in ("visible", "ir")
        if (lens := calibration.get(f"{side}_lens"))
    }


def _read_calibration(path: Path) -> dict[str, Any]:
    try:
        calibration: dict[str, Any] = json.loads(path.read_bytes())
        np.reshape(calibration["ir_to_visible"], (3, 3))  # any other JSON fails in these two lines
        _lenses_of(calibration)
    except (OSError, ValueError, LookupError, TypeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not a calibration file"
        raise WireError(
            f"cannot read {path}: {cause}; make one with `fusenode calibrate`"
        ) from error
    return calibration
