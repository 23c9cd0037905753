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
