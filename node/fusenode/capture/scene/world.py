"""The position of everything at any time. The sensors move along an endless forest road.

Lengths are in metres. x is to the right of the sensors, y is up from the road, and z is ahead.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

SPEED_M_S = 1.6
BLOCK_M = 48.0  # Lamps and signs repeat with this period. Each block has its own actors.
BLOCK_S = BLOCK_M / SPEED_M_S
NEAR_M, FAR_M = 2.0, 72.0
FADE_M = 16.0

LEFT_KERB_M, CENTRE_LINE_M, RIGHT_KERB_M = -4.6, -1.5, 1.6
PAVEMENT_M = 1.8
LAMP_HEIGHT_M = 5.6
LAMP_REACH_M = 1.7
LAMPS = ((3.6, 17.0), (-6.6, 29.0), (3.6, 41.0), (-6.6, 5.0))  # x and z of each post in a block

Label = Literal["person", "deer", "car"]
Seconds = float | NDArray[np.float64]

_STEP_M = {"person": 0.7, "deer": 0.5, "car": 1.0}


def generator(*keys: int) -> np.random.Generator:
    """Returns random numbers that depend only on `keys`, so that every process gets the same."""
    return np.random.default_rng([key % 2**64 for key in keys])


def distances_ahead(z_m: float, time_s: float, period_m: float = BLOCK_M) -> list[float]:
    """Returns the distances now of an object that repeats along the road and began at `z_m`."""
    first_m = (z_m - SPEED_M_S * time_s - NEAR_M) % period_m + NEAR_M
    return [first_m + i * period_m for i in range(math.ceil((FAR_M - first_m) / period_m))]


def lamp_head_x(post_x_m: float) -> float:
    """Returns the x of a street lamp's head, which reaches from its post towards the road."""
    return post_x_m - math.copysign(LAMP_REACH_M, post_x_m)


def visibility(z_m: float) -> float:
    """Returns an opacity that falls from 1 to 0 in the far distance, so that objects fade in."""
    return min(max((FAR_M - z_m) / FADE_M, 0.0), 1.0)


@dataclass(frozen=True)
class Actor:
    """A warm body. It is at (x_m, z_m) at `reference_s`, and moves straight during `moves_s`."""

    label: Label
    reference_s: float
    x_m: float
    z_m: float
    velocity_m_s: tuple[float, float]  # over the ground, along x and z
    moves_s: tuple[float, float] = (-math.inf, math.inf)  # counted from `reference_s`
    size: float = 1.0
    outfit: int = 0

    def position(self, time_s: Seconds) -> tuple[Any, Any]:
        """Returns x and z relative to the sensors."""
        moved_s = self._moved_s(time_s)
        x_m = self.x_m + self.velocity_m_s[0] * moved_s
        z_m = self.z_m + self.velocity_m_s[1] * moved_s - SPEED_M_S * (time_s - self.reference_s)
        return x_m, z_m

    def steps(self, time_s: Seconds) -> Any:
        """Returns the steps taken since `reference_s`. A foot lands at each whole number."""
        return math.hypot(*self.velocity_m_s) * self._moved_s(time_s) / self.step_m

    def stride(self, time_s: Seconds) -> Any:
        """Returns 1 while walking, falling smoothly to 0 at a standstill."""
        since_s = time_s - self.reference_s
        return _clip(np.minimum(since_s - self.moves_s[0], self.moves_s[1] - since_s), 0.0, 1.0)

    @property
    def step_m(self) -> float:
        return _STEP_M[self.label] * self.size

    def _moved_s(self, time_s: Seconds) -> Any:
        return _clip(time_s - self.reference_s, *self.moves_s)


def _clip(value: Seconds, low: float, high: float) -> Any:
    """Clips an array or a number. For a single number, numpy would be ten times slower."""
    return value.clip(low, high) if isinstance(value, np.ndarray) else min(max(value, low), high)


def actors_between(seed: int, start_s: float, end_s: float) -> list[Actor]:
    """Returns the actors that may be seen or heard between two times, in a fixed order."""
    blocks = range(math.floor(start_s / BLOCK_S) - 2, math.floor(end_s / BLOCK_S) + 4)
    return [actor for block in blocks for actor in _actors_of_block(seed, block)]


@lru_cache(maxsize=16)
def _actors_of_block(seed: int, block: int) -> tuple[Actor, ...]:
    """The times are chosen so that no actor collides with another or with the sensors."""
    random = generator(seed, block)
    reference_s = block * BLOCK_S

    def walker(x_m: float, z_m: float, speed_m_s: float) -> Actor:
        z_m += random.uniform(-1.0, 1.0)
        size, outfit = random.uniform(0.92, 1.05), int(random.integers(1000))
        return Actor("person", reference_s, x_m, z_m, (0.0, speed_m_s), size=size, outfit=outfit)

    def car(delay_s: float) -> Actor:
        return Actor("car", reference_s + delay_s, -3.1, 40.0, (0.0, -4.5), outfit=block)

    return (
        walker(2.3, 15.0, -0.8),
        walker(-5.3, 29.0, -1.0),
        walker(-6.0, 29.5, -1.0),
        walker(2.9, 52.0, -1.1),
        walker(-5.6, 62.0, -1.2),
        Actor("deer", reference_s, -1.2, 21.0, (0.8, 0.0), moves_s=(-7.5, 7.5), size=1.1),
        car(0.0),
        car(11.0),
    )
