"""Reads the temperature at a point of a picture."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fusenode.imaging.calibration import Calibration, size_of
from fusewire import Image


def celsius_at(
    ir: Image, point: tuple[float, float], view: Image, calibration: Mapping[str, Any] | None
) -> float | None:
    """`point` is (x, y) in `view`, from 0 to 1. Returns None where `ir` has no temperature."""
    view_size, ir_size = size_of(view.data), size_of(ir.data)
    mapping = Calibration.stretched(view_size, ir_size)
    if calibration and view is not ir:
        mapping = Calibration.from_dict(calibration).resized(view_size, ir_size)
    x, y = mapping.to_ir(np.multiply(point, view_size) - 0.5).round()
    if "kelvin_per_count" in ir.meta and 0 <= x < ir_size[0] and 0 <= y < ir_size[1]:
        celsius = float(ir.celsius()[int(y), int(x)])
        return None if np.isnan(celsius) else round(celsius, 1)
    return None
