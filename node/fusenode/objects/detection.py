"""The results of a search, and the expectations that can guide it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.core.envelope import Envelope
from fusenode.objects.boxes import Box
from fusenode.objects.hierarchy.parameters import INFERENCE
from fusenode.objects.hierarchy.propagation import Propagation


class DetectedPart(NamedTuple):
    """One part of a detected object."""

    vertex: int
    position: list[float]  # x, y in pixels; or x, y, z in metres
    seen: bool  # if False, the position is inferred from the other parts


class Expectation(NamedTuple):
    """A hint that an object is likely, which is the paper's top-down prior.

    It gets a search of its own, and a matching object needs only three quarters of the threshold.

    Attributes:
        label: The expected object, or None for any.
        region: Where to expect it, as x, y, width and height in pixels, or None for anywhere.
    """

    label: str | None = None
    region: Box | None = None

    def covers(self, places: Floats) -> np.ndarray:
        """Returns which of the `places`, (..., 2) in pixels, lie in the region."""
        x, y, width, height = self.region or (-1e9, -1e9, 2e9, 2e9)
        return np.asarray(((places >= (x, y)) & (places <= (x + width, y + height))).all(-1))


def expected_threshold(
    threshold: float, label: str, place: Floats, expectations: Sequence[Expectation]
) -> float:
    """Returns the threshold for an object at `place` (in pixels), lowered if it is expected."""
    expected = any(each.label in (None, label) and each.covers(place) for each in expectations)
    return threshold * INFERENCE.expected_factor if expected else threshold


@dataclass(frozen=True, eq=False)
class Detection:
    """One object that was found.

    Attributes:
        label: The object's name.
        score: For a taught object, the evidence as a fraction of a perfect match's, which is not a
            probability. For a pretrained detector's, the probability that it is there.
        parts: Each part's `vertex`, its `position` (in pixels, or metres for shapes), and whether
            it was `seen` or only inferred.
        box: x, y, width and height in pixels, including hidden parts. None in a scan.
        angle_deg: The rotation in the picture, anticlockwise. None for shapes.
        scale: The size relative to the taught size. None for shapes.
        view_deg: The viewpoint, interpolated between the taught ones, if they were given.
        track: A number that stays the same from frame to frame. Only trackers set it.
        pose: For shapes, the 4x4 transform from model to scene coordinates, in metres.
        view: The index of the matching view in `ObjectModel.views`.
        view_pose: That view's pose: a translation in network units, and a quaternion.
        sensors: From a pretrained detector, the names of the pictures that showed it, best first.
        celsius: From a pretrained detector, the temperature of its warmer parts, if it is known.
    """

    label: str
    score: float
    parts: list[DetectedPart]
    box: Box | None = None
    angle_deg: float | None = None
    scale: float | None = None
    view_deg: float | None = None
    track: int | None = None
    pose: Floats | None = None
    view: int = field(default=0, repr=False)
    view_pose: Floats = field(default_factory=lambda: np.zeros(7), repr=False)
    sensors: Sequence[str] = ()
    celsius: float | None = None

    def to_dict(self) -> dict[str, Any]:
        """Returns the detection as it is published: plain values, rounded."""
        fields = {
            "label": self.label,
            "score": round(self.score, 3),
            "box": self.box and [round(side, 1) for side in self.box],
            "angle_deg": _rounded(self.angle_deg, 1),
            "scale": _rounded(self.scale, 3),
            "view_deg": _rounded(self.view_deg, 1),
            "track": self.track,
            "parts": [part._asdict() for part in self.parts],
        }
        if self.sensors:
            fields |= {"sensors": list(self.sensors), "celsius": _rounded(self.celsius, 1)}
        return fields | ({} if self.pose is None else {"pose": self.pose.round(6).tolist()})


def parts_of(beliefs: Propagation, vertex: int, pose: Floats, unit: float) -> list[DetectedPart]:
    """Returns the parts of the object whose top `vertex` has that `pose`."""
    axes, digits = (2, 1) if beliefs.scene.planar else (3, 4)
    parts = beliefs.parts(vertex, pose)
    places = (parts.pose[:, :axes].astype(float) * unit).round(digits).tolist()
    return [
        DetectedPart(part, place, weight > INFERENCE.seen_fraction * beliefs.max_weight(part))
        for part, place, weight in zip(
            parts.vertex.tolist(), places, parts.weight.tolist(), strict=True
        )
    ]


@dataclass(frozen=True)
class ObjectsHypothesis(Envelope):
    """The objects in one frame. Its `confidence` is the highest of their scores.

    Attributes:
        objects: The detections, best first.
    """

    objects: Sequence[Detection]

    @classmethod
    def of_frame(cls, found: Sequence[Detection], number: int, stamp_ns: int) -> Self:
        """Makes the final hypothesis with this `number`, for a frame taken at `stamp_ns`."""
        confidence = round(max((each.score for each in found), default=0.0), 3)
        return cls(number, 0, True, stamp_ns, stamp_ns, confidence, found)

    def to_dict(self) -> dict[str, Any]:
        """Returns the hypothesis as it is published."""
        return vars(self) | {"objects": [each.to_dict() for each in self.objects]}


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)
