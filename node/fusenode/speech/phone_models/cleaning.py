"""Takes the room's noise, and the colour and gain of voice and microphone, out of cepstra.

Clean speech x is heard as y = x + h + g, where h is the channel and g = C log(1 + exp(C+ (n - x
- h))) is what the noise n adds; C leads from log bands to cepstra. With one Gaussian for each
phone state, linearised at its mean (Moreno, Raj and Stern's vector Taylor series):

    x = y - h - sum_k P(k | y) g_k

n comes from the quiet frames. h is fitted anew to each burst of sound, from a prior that follows
the earlier ones, so that the first command is understood, and so is the next person's. Its gain,
h[0], follows the burst's loudest frames, which noise disturbs least.
"""

from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.speech.phone_models.phones import CEPSTRA, PHONE_STATES, PhoneSet
from fusenode.speech.word_models.mixtures import as_polynomial, powers_of, softmax

BANDS = 25
ROW_SIZE = 2 * CEPSTRA + 2
_ORDERS = np.arange(CEPSTRA)
TO_CEPSTRA: Floats = (
    np.cos(np.pi * np.outer(np.arange(BANDS) + 0.5, _ORDERS) / BANDS)
    * np.sqrt(np.where(_ORDERS, 2, 1) / BANDS)
    * (1 + 11 * np.sin(np.pi * _ORDERS / 22))  # the lifter
)
TO_BANDS = np.linalg.pinv(TO_CEPSTRA)
_BY_BAND = np.einsum("bi,jb->bij", TO_CEPSTRA, TO_BANDS).reshape(BANDS, -1)

_NOISE_FRAMES = 250
_FLOOR_QUANTILE, _NOISE_DB = 0.15, 5.0  # noise is what lies within so much of the floor
_NOISE_VARIANCE = np.array([2.0, 8, 16, 25, 36, 45, 55, 60, 65, 65, 65, 65, 60])  # the least
_LOUD_DB = 6.0
_PAUSE_FRAMES = 50  # end a burst
_HELD_FRAMES = 48  # at its start, until the channel is known; a command takes longer to end
_BURST_FRAMES = 300
_PEAK_QUANTILE, _PEAK_ENERGY = 0.9, 20.0  # where loud speech has its first cepstrum in the model
_COLOUR_DEVIATIONS = np.array([10.0, *[6] * (CEPSTRA - 2)])  # of a burst's h from the usual one
_FRAMES_PER_OBSERVATION = 5  # neighbouring frames are much alike
_USUAL_FRAMES = 500  # the memory of the usual h
_SILENCE_ODDS = 7.0


class Cleaner:
    def __init__(self, phones: PhoneSet) -> None:
        states = np.arange(phones.stay.size)
        weights, owners = phones.weights(states)[0, :, None], states // PHONE_STATES
        means, variances = phones.means[0, owners], phones.variances[0, owners]
        self._means = (weights @ means)[:, 0]
        self._variances = (weights @ (variances + means**2))[:, 0] - self._means**2
        self._band_powers = np.exp(self._means @ TO_BANDS)
        self._odds = np.where(owners == phones.silence, _SILENCE_ODDS, 1)
        self._silence_energy = self._means[owners == phones.silence, 0].mean()
        self._recent: Floats = np.empty((0, CEPSTRA + 1))  # cepstrum and level
        self._burst: Floats = np.empty((0, CEPSTRA))  # its loud frames
        self._usual, self._channel = np.zeros(CEPSTRA), np.zeros(CEPSTRA)
        self._heard = self._held = self._age = self._pause = 0  # frames

    def push(self, cepstra: Floats, level_db: Floats, *, last: bool = False) -> Floats:
        """Takes a few frames. Gives rows of clean cepstrum, heard cepstrum, level and floor."""
        rows = np.column_stack([cepstra, level_db])
        self._recent = np.concatenate([self._recent, rows])[-_NOISE_FRAMES:]
        self._held += len(rows)
        if not self._held:
            return np.empty((0, ROW_SIZE))
        floor_db = self._measure_noise()
        loud = cepstra[level_db > floor_db + _LOUD_DB]
        self._follow_burst(loud, len(rows))
        starting = 0 < self._age < _HELD_FRAMES or len(self._recent) < _HELD_FRAMES
        if starting and not last and self._held < 2 * _HELD_FRAMES:
            return np.empty((0, ROW_SIZE))
        if len(self._burst):
            self._channel[0] = _quantile(self._burst[:, 0], _PEAK_QUANTILE) - _PEAK_ENERGY
        else:
            self._channel[0] = self._noise[0] - self._silence_energy
        model = self._noisy_model()
        if len(self._burst) and self._held > len(rows):
            for _ in range(3):
                self._fit_colour(model)
                model = self._noisy_model()
        rows, self._held = self._recent[-self._held :], 0
        heard = rows[:, :CEPSTRA] - self._channel
        clean = heard - softmax(powers_of(heard) @ model.polynomial) @ model.added
        if len(loud):
            self._fit_colour(model)
        return np.column_stack([clean, rows, np.full(len(rows), floor_db)])

    def _measure_noise(self) -> float:
        levels_db = self._recent[:, -1]
        floor_db = _quantile(levels_db, _FLOOR_QUANTILE)
        quiet = self._recent[np.abs(levels_db - floor_db) < _NOISE_DB, :CEPSTRA]
        self._noise = quiet.mean(axis=0)
        self._noise_variance = np.maximum(1.3 * quiet.var(axis=0), _NOISE_VARIANCE)
        return floor_db

    def _follow_burst(self, loud: Floats, frames: int) -> None:
        self._burst = np.concatenate([self._burst, loud])[-_BURST_FRAMES:]
        self._pause = 0 if len(loud) else self._pause + frames
        if self._pause >= _PAUSE_FRAMES and (count := len(self._burst)):
            self._heard = min(self._heard + count, _USUAL_FRAMES)
            self._usual += count / (self._heard + _HELD_FRAMES) * (self._channel - self._usual)
            self._burst, self._channel = self._burst[:0], self._usual.copy()
        self._age = self._age + frames if len(self._burst) else 0

    def _noisy_model(self) -> "_NoisyModel":
        noise_by_speech = np.exp((self._noise - self._channel) @ TO_BANDS) / self._band_powers
        gains = 1 + noise_by_speech  # (states, bands)
        added = np.log(gains) @ TO_CEPSTRA
        slopes = (1 / gains @ _BY_BAND).reshape(-1, CEPSTRA, CEPSTRA)
        # slopes^2 var(x) + (I - slopes)^2 var(n), multiplied out
        variances = (slopes**2 @ (self._variances + self._noise_variance)[:, :, None])[:, :, 0]
        variances += (1 - 2 * slopes.diagonal(axis1=1, axis2=2)) * self._noise_variance
        polynomial = as_polynomial(self._odds, self._means + added, variances)
        return _NoisyModel(added, slopes, variances, polynomial)

    def _fit_colour(self, model: "_NoisyModel") -> None:
        """One Gauss-Newton step of expectation-maximisation towards the most probable h[1:]."""
        heard = self._burst - self._channel
        shares = softmax(powers_of(heard) @ model.polynomial) / _FRAMES_PER_OBSERVATION
        counts = shares.sum(axis=0)[:, None]
        residuals = shares.T @ heard - counts * (self._means + model.added)
        slopes, precision = model.slopes.reshape(-1, CEPSTRA)[:, 1:], _COLOUR_DEVIATIONS**-2
        gradient = (residuals / model.variances).ravel() @ slopes
        gradient += precision * (self._usual - self._channel)[1:]
        curvature = slopes.T * (counts / model.variances).ravel() @ slopes + np.diag(precision)
        self._channel[1:] += np.linalg.solve(curvature, gradient)


class _NoisyModel(NamedTuple):
    """By state."""

    added: Floats  # g
    slopes: Floats  # dy / dx, which is also dy / dh
    variances: Floats  # of y
    polynomial: Floats  # scores y - h


def _quantile(values: Floats, share: float) -> float:
    return float(np.sort(values)[int(share * len(values))])
