"""The results of fusing one frame from each imager."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class FusionResult:
    """A fused picture and its uncertainty, as `ImageFusion.update` returns them.

    Later updates do not overwrite a result's arrays, and you may write to them.

    Attributes:
        image: The uint8 picture. It is BGR, of shape (height, width, 3), if the visible picture is
            in colour or the colouring is "warm". Otherwise it is grey, of shape (height, width).
    """

    def __init__(
        self, image: NDArray[np.uint8], expand_variance: Callable[[], NDArray[np.float32]]
    ) -> None:
        self.image = image
        self._expand_variance = expand_variance

    @cached_property
    def variance(self) -> NDArray[np.float32]:
        """Each pixel's posterior variance in grey levels squared, as float32 (height, width).

        It is computed when first read. It covers the picture's detail, and not its overall
        brightness. For "average" and "select", it only measures how much the sensors differ.
        """
        return self._expand_variance()


class FusionByproducts(NamedTuple):
    """What a fusion method returns besides its picture. The next frame overwrites the arrays."""

    pictures: NDArray[np.uint8]  # Each sensor's grey picture, on the output's pixel grid.
    trusts: Sequence[NDArray[np.float32]] | NDArray[np.float32]  # From 0 to 1, at any resolution.
    expand_variance: Callable[[], NDArray[np.float32]]
    visible_noise: float | None = None  # A variance, or None if the method does not denoise.
    keep: float = 0.0  # The weight that the last frame's colour may have.
    # The share of the colour to remove, at a quarter of the size, or an empty array.
    bleaching: NDArray[np.float32] = np.empty((0, 0), np.float32)
