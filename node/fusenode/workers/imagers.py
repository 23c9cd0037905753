"""The settings of the imagers that are aligned to the camera and fused with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fusenode.imaging.calibration import Calibration
from fusenode.imaging.thermal import Box, ThermalSettings

USUAL_OTHERS: Sequence[Mapping[str, Any]] = ({"name": "ir", "kind": "thermal"},)


@dataclass(frozen=True)
class ImagerSettings:
    """A sensor's name and kind, and the keys of its [fusion.sensors.NAME] table."""

    name: str
    kind: str
    calibration: str | None = None
    align: bool = True
    palette: str = "auto"
    masks: tuple[Box, ...] = ()

    @property
    def is_thermal(self) -> bool:
        return self.kind == "thermal"

    @property
    def reading(self) -> ThermalSettings:
        """How its pictures become grey. A camera's colours are never taken for a palette."""
        return ThermalSettings(self.palette if self.is_thermal else "white-hot", self.masks)

    def load_calibration(self) -> Calibration | None:
        """Raises InputError if the file cannot be read."""
        return Calibration.load(self.calibration) if self.calibration else None
