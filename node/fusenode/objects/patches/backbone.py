"""Describes the patches of a picture with a pretrained network."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cv2

from fusenode.core.arrays import Floats, Pixels
from fusenode.core.errors import InputError
from fusenode.neural.session import open_session
from fusenode.objects.pictures import in_colour

STRIDE = 8  # pixels from one patch to the next; the first is centred on the first pixel
SIDE_MULTIPLE = 32  # the network halves a picture five times


@dataclass(frozen=True, eq=False)
class Backbone:
    """An ONNX graph from a BGR picture (1, height, width, 3) to (1, rows, columns, features)."""

    graph: bytes = field(repr=False)

    @cached_property
    def _session(self) -> Any:
        try:
            return open_session(self.graph)
        except Exception:
            raise InputError("the model's backbone is damaged; copy or train it again") from None

    def describe(self, pixels: Pixels) -> Floats:
        """Returns (rows, columns, features) for an 8-bit grey or BGR picture of any size."""
        height, width = pixels.shape[:2]
        below, right = -height % SIDE_MULTIPLE, -width % SIDE_MULTIPLE
        padded = cv2.copyMakeBorder(in_colour(pixels), 0, below, 0, right, cv2.BORDER_REPLICATE)
        features: Floats = self._session.run(None, {"input": padded[None]})[0][0]
        return features[: -(-height // STRIDE), : -(-width // STRIDE)]
