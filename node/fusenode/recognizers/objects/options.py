"""The keys that an object recogniser takes in a launch file."""

from typing import Annotated

from pydantic import Field

from fusenode.core.options import Numbers, Options, Positive


class ObjectsOptions(Options):
    threshold: float | None = Field(
        None, ge=0, le=1, description="The lowest score of an object that is reported."
    )
    scales: Annotated[tuple[Positive, Positive], Numbers] | None = Field(
        None, description="The smallest and largest size to search for, relative to the examples."
    )
    colour_weight: float | None = Field(
        None, ge=0, le=1, description="How much an object's colours count towards its score."
    )
    max_angle_deg: float | None = Field(
        None, ge=0, le=180, description="How far an object may be rotated from its examples."
    )
    intrinsics: Annotated[tuple[Positive, Positive, float, float], Numbers] | None = Field(
        None, description="The depth camera's fx, fy, cx and cy, in pixels."
    )
    only: Annotated[list[str], Field(min_length=1)] | None = Field(
        None, description="For a pretrained detector: the labels to report. By default, all."
    )
    effort: float | None = Field(
        None,
        ge=0.01,
        le=10,
        description="For a pretrained detector: the share of the time that it may run; 0.4.",
    )
    threads: int | None = Field(
        None, ge=1, le=64, description="For a pretrained detector: its threads; 1 by default."
    )


DETECTOR_KEYS = frozenset({"only", "effort", "threads"})
TAUGHT_KEYS = frozenset({"scales", "colour_weight", "max_angle_deg", "intrinsics"})
