"""Renders the scene's sound. Each sample depends only on its time, so blocks join exactly."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusenode.capture.scene import world

_NOISE_RATE_HZ = 16_000
_NOISE_SAMPLES = 1 << 16
_AUDIBLE_M = {"car": 45.0, "deer": 25.0, "person": 25.0}
_SOUND_M_S = 343.0


class SoundRenderer:
    """Mixes wind, crickets, engines and footsteps."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        random = world.generator(seed)
        self._rumble, self._hiss = _noise(random, 120.0), _noise(random, 1100.0)

    def record(self, time_s: NDArray[np.float64]) -> NDArray[np.int16]:
        """Returns one sample for each time. The times must rise."""
        rumble, hiss = _play(self._rumble, time_s), _play(self._hiss, time_s)
        gusts = 1 + 0.5 * np.sin(0.7 * time_s) * np.sin(0.23 * time_s)
        pressure = gusts * (0.008 * rumble + 0.001 * hiss) + 0.006 * _crickets(time_s)
        start_s, end_s = float(time_s[0]), float(time_s[-1])
        for actor in world.actors_between(self._seed, start_s, end_s):
            travel_m = (math.hypot(*actor.velocity_m_s) + world.SPEED_M_S) * (end_s - start_s)
            audible_m = _AUDIBLE_M[actor.label]
            if math.hypot(*actor.position(start_s)) < audible_m + travel_m:
                distance_m = np.hypot(*actor.position(time_s))
                loudness = (1 - np.minimum(distance_m / audible_m, 1.0)) / (distance_m + 1)
                if actor.label == "car":
                    pressure += loudness * (
                        0.5 * _engine(time_s - distance_m / _SOUND_M_S) + 0.3 * hiss
                    )
                else:
                    pressure += loudness * _footsteps(actor, time_s, hiss)
        return np.asarray((32767 * np.tanh(pressure)).round(), np.int16)


def _engine(emitted_s: NDArray[Any]) -> Any:
    """Returns an engine's hum. Using the time of emission produces the Doppler shift."""
    return sum(np.sin(2 * np.pi * 55 * n * emitted_s) / n for n in range(1, 6))


def _footsteps(actor: world.Actor, time_s: NDArray[Any], hiss: NDArray[Any]) -> Any:
    """Returns the sound of a shoe or a hoof at each step."""
    since_s = actor.steps(time_s) % 1 * actor.step_m / np.hypot(*actor.velocity_m_s)
    pitch_hz, ring_s = (820.0, 0.012) if actor.label == "deer" else (130.0, 0.03)
    strike = np.sin(2 * np.pi * pitch_hz * since_s) + 0.4 * hiss
    return 1.2 * actor.stride(time_s) * np.exp(-since_s / ring_s) * strike


def _crickets(time_s: NDArray[Any]) -> Any:
    chirps = np.maximum(np.sin(2 * np.pi * 1.7 * time_s), 0) ** 2
    return chirps * np.sin(2 * np.pi * 14 * time_s) ** 2 * np.sin(2 * np.pi * 3600 * time_s)


def _noise(random: np.random.Generator, corner_hz: float) -> NDArray[Any]:
    """Returns a seamless loop of noise with unit variance, which rolls off above `corner_hz`."""
    frequency_hz = np.fft.rfftfreq(_NOISE_SAMPLES, 1 / _NOISE_RATE_HZ)
    phases = np.exp(2j * np.pi * random.random(len(frequency_hz)))
    loop = np.fft.irfft(phases * (frequency_hz > 20) / (1 + (frequency_hz / corner_hz) ** 2))
    return np.asarray(loop / loop.std())


def _play(loop: NDArray[Any], time_s: NDArray[Any]) -> NDArray[Any]:
    index, fraction = np.divmod(time_s * _NOISE_RATE_HZ, 1)
    before, after = (loop[(index.astype(np.int64) + step) % len(loop)] for step in (0, 1))
    return np.asarray(before + fraction * (after - before))
