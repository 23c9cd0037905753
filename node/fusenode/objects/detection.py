"""What is reported of an object."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.core.envelope import Envelope
from fusenode.objects.boxes import Box
from fusenode.objects.hierarchy.propagation import Propagation

_EXPECTED = 0.75  # an expected object needs this share of the usual evidence
_SEEN = 0.12  # the share of its evidence that a part needs to count as seen


class Part(NamedTuple):
    vertex: int
    position: list[float]  # x, y in pixels; or x, y, z in metres
    seen: bool  # if not, its place is inferred from the rest


class Expectation(NamedTuple):
    """A top-down prior: look harder for this label (None for any) in this box (None for all)."""

    label: str | None = None
    region: Box | None = None

    def covers(self, places: Floats) -> np.ndarray:
        x, y, width, height = self.region or (-1e9, -1e9, 2e9, 2e9)
        return np.asarray(((places >= (x, y)) & (places <= (x + width, y + height))).all(-1))


def lowered(
    threshold: float, label: str, place: Floats, expectations: Sequence[Expectation]
) -> float:
    """The threshold of an object at that place, in pixels, given what is expected."""
    expected = any(each.label in (None, label) and each.covers(place) for each in expectations)
    return threshold * _EXPECTED if expected else threshold


@dataclass(frozen=True, eq=False)
class Detection:
    label: str
    score: float  # the evidence for it, as a share of a flawless occurrence's
    parts: list[Part]
    box: Box | None = None  # hidden parts included
    angle_deg: float | None = None  # anticlockwise, as the picture is seen
    scale: float | None = None
    view_deg: float | None = None
    track: int | None = None
    pose: Floats | None = None  # 4x4, model to scene, in metres
    view: int = field(default=0, repr=False)  # which of the model's views it is
    frame: Floats = field(default_factory=lambda: np.zeros(7), repr=False)  # that view's pose

    def to_dict(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "score": round(self.score, 3),
            "box": self.box and [round(side, 1) for side in self.box],
            "angle_deg": _rounded(self.angle_deg, 1),
            "scale": _rounded(self.scale, 3),
            "view_deg": _rounded(self.view_deg, 1),
            "track": self.track,
            "parts": [part._asdict() for part in self.parts],
        } | ({} if self.pose is None else {"pose": self.pose.round(6).tolist()})


def parts_of(beliefs: Propagation, vertex: int, pose: Floats, unit: float) -> list[Part]:
    axes, digits = (2, 1) if beliefs.scene.planar else (3, 4)
    parts = beliefs.parts(vertex, pose)
    places = (parts.pose[:, :axes].astype(float) * unit).round(digits).tolist()
    return [
        Part(part, place, weight > _SEEN * beliefs.ceiling(part))
        for part, place, weight in zip(
            parts.vertex.tolist(), places, parts.weight.tolist(), strict=True
        )
    ]


@dataclass(frozen=True)
class ObjectsHypothesis(Envelope):
    """One frame's objects. Its `confidence` is the best one's score."""

    objects: Sequence[Detection]

    @classmethod
    def of_frame(cls, found: Sequence[Detection], number: int, stamp_ns: int) -> Self:
        confidence = round(max((each.score for each in found), default=0.0), 3)
        return cls(number, 0, True, stamp_ns, stamp_ns, confidence, found)

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"objects": [each.to_dict() for each in self.objects]}


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)
