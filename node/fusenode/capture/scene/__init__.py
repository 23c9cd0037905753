"""The simulator's scene: a drive along a forest road in fog at night, as functions of time.

Trees are dark against the fog but warm against the sky, and road paint is bright but cool. Only the
camera sees the moon, the lamplight and the print on the sign. Only the thermal camera sees the
hills, the tyre tracks, a buried pipe, and people who are far away or in a car's glare.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusenode.capture.scene import cameras
from fusenode.capture.scene.figures import figures
from fusenode.capture.scene.pinhole import Pinhole
from fusenode.capture.scene.sound import SoundRenderer
from fusenode.core.errors import InputError

__all__ = ["KELVIN_PER_COUNT", "Body", "Scene", "Truth"]

KELVIN_PER_COUNT = 0.01
_MIN_SIDE, _MAX_SIDE = 16, 4096


class Body(NamedTuple):
    """A person, a deer or a car that is in the picture."""

    label: str  # person, deer or car
    box: tuple[int, int, int, int]  # x, y, w, h; a nearer body may hide it
    distance_m: float


class Truth(NamedTuple):
    """What both cameras would see with no fog, glare or noise."""

    visible: NDArray[np.uint8]
    ir: NDArray[np.uint16]
    bodies: tuple[Body, ...]


class Scene:
    """Renders pictures and sound for any time. The same size and seed give identical results.

    Args:
        size: The width and height of the pictures, each from 16 to 4096 pixels.
        seed: Chooses the trees, the people and the noise.

    Raises:
        InputError: The size is out of range.
    """

    def __init__(self, size: tuple[int, int] = (640, 480), seed: int = 0) -> None:
        if not all(_MIN_SIDE <= side <= _MAX_SIDE for side in size):
            raise InputError(
                f"the simulator cannot draw {size[0]}x{size[1]} pixels; "
                f"give a width and a height from {_MIN_SIDE} to {_MAX_SIDE}"
            )
        self._view, self._seed = Pinhole(*size), seed

    def visible(self, time_s: float) -> NDArray[np.uint8]:
        """Returns the camera's picture at `time_s`, as BGR with shape (height, width, 3)."""
        camera, noise = self._visible_sensor
        return noise.add_to(camera.render(time_s), time_s)

    def ir(self, time_s: float) -> NDArray[np.uint16]:
        """Returns the thermal picture in hundredths of a kelvin. It is aligned with `visible`."""
        camera, noise = self._ir_sensor
        return noise.add_to(camera.render(time_s), time_s)

    def sound(self, first_sample: int, count: int, rate_hz: int) -> NDArray[np.int16]:
        """Returns `count` mono samples from `first_sample` on. Sample n is at n / `rate_hz` s."""
        if count == 0:
            return np.empty(0, np.int16)
        return self._microphone.record(np.arange(first_sample, first_sample + count) / rate_hz)

    def truth(self, time_s: float) -> Truth:
        """Returns both pictures without fog, glare or noise, and the bodies in them."""
        bodies = tuple(
            Body(figure.label, box, figure.z_m)
            for figure in figures(self._seed, time_s)
            if figure.label and (box := figure.box(self._view))
        )
        visible, ir = self._ideal_cameras
        return Truth(visible.render(time_s), ir.render(time_s), bodies)

    @cached_property
    def _visible_sensor(self) -> tuple[cameras.VisibleCamera, cameras.SensorNoise]:
        shape = (self._view.height, self._view.width, 3)
        noise = cameras.SensorNoise(shape, np.uint8, cameras.VISIBLE_NOISE_LEVELS, self._seed)
        return cameras.VisibleCamera(self._view, self._seed, foggy=True), noise

    @cached_property
    def _ir_sensor(self) -> tuple[cameras.ThermalCamera, cameras.SensorNoise]:
        shape, sigma = (
            (self._view.height, self._view.width),
            cameras.IR_NOISE_KELVIN / KELVIN_PER_COUNT,
        )
        noise = cameras.SensorNoise(shape, np.uint16, sigma, self._seed)
        return cameras.ThermalCamera(self._view, self._seed, foggy=True), noise

    @cached_property
    def _ideal_cameras(self) -> tuple[cameras.VisibleCamera, cameras.ThermalCamera]:
        return (
            cameras.VisibleCamera(self._view, self._seed, foggy=False),
            cameras.ThermalCamera(self._view, self._seed, foggy=False),
        )

    @cached_property
    def _microphone(self) -> SoundRenderer:
        return SoundRenderer(self._seed)
