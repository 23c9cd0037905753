"""Removes additive noise and the channel (the gain and filtering of voice and microphone).

In cepstra, clean speech x is observed as y = x + h + g. Here h is the channel, and the noise n
adds g = C log(1 + exp(C+ (n - x - h))). C maps log band powers to cepstra, and C+ is its
pseudo-inverse. Each phone state k is modelled by one Gaussian, and g is linearised at its mean
(Moreno, Raj and Stern's vector Taylor series). The estimate of the clean speech is

    x = y - h - sum_k P(k | y) g_k

n is estimated from the quiet frames. h is fitted again for each burst of sound, with a prior
that follows the earlier bursts, so that a new speaker's first command is understood. The gain,
h[0], is taken from the burst's loudest frames, which noise affects least.
"""

from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.speech.hmm.mixtures import as_polynomial, powers_of, softmax
from fusenode.speech.phone_models.acoustic_model import CEPSTRA, PHONE_STATES, PhoneSet
from fusenode.speech.phone_models.parameters import COMPENSATION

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


class NoiseCompensator:
    """Compensates one stream of cepstra."""

    def __init__(self, phones: PhoneSet) -> None:
        states = np.arange(phones.stay.size)
        weights, owners = phones.weights(states)[0, :, None], states // PHONE_STATES
        means, variances = phones.means[0, owners], phones.variances[0, owners]
        self._means = (weights @ means)[:, 0]
        self._variances = (weights @ (variances + means**2))[:, 0] - self._means**2
        self._band_powers = np.exp(self._means @ TO_BANDS)
        self._odds = np.where(owners == phones.silence, COMPENSATION.silence_odds, 1)
        self._silence_energy = self._means[owners == phones.silence, 0].mean()
        self._recent: Floats = np.empty((0, CEPSTRA + 1))  # cepstrum and level
        self._burst: Floats = np.empty((0, CEPSTRA))  # its loud frames
        self._mean_channel, self._channel = np.zeros(CEPSTRA), np.zeros(CEPSTRA)
        self._channel_frames = self._held_frames = self._burst_age = self._pause_frames = (
            0  # frames
        )

    def push(self, cepstra: Floats, level_db: Floats, *, last: bool = False) -> Floats:
        """Returns rows of (clean cepstrum, observed cepstrum, level, background level).

        The frames at the start of a burst are held back, and returned together by a later call.
        """
        rows = np.column_stack([cepstra, level_db])
        self._recent = np.concatenate([self._recent, rows])[-COMPENSATION.noise_frames :]
        self._held_frames += len(rows)
        if not self._held_frames:
            return np.empty((0, ROW_SIZE))
        floor_db = self._measure_noise()
        loud = cepstra[level_db > floor_db + COMPENSATION.loud_db]
        self._follow_burst(loud, len(rows))
        starting = (
            0 < self._burst_age < COMPENSATION.held_frames
            or len(self._recent) < COMPENSATION.held_frames
        )
        if starting and not last and self._held_frames < 2 * COMPENSATION.held_frames:
            return np.empty((0, ROW_SIZE))
        if len(self._burst):
            self._channel[0] = (
                _quantile(self._burst[:, 0], COMPENSATION.peak_quantile) - COMPENSATION.peak_energy
            )
        else:
            self._channel[0] = self._noise[0] - self._silence_energy
        model = self._noisy_model()
        if len(self._burst) and self._held_frames > len(rows):
            for _ in range(3):
                self._fit_channel(model)
                model = self._noisy_model()
        rows, self._held_frames = self._recent[-self._held_frames :], 0
        observed = rows[:, :CEPSTRA] - self._channel
        clean = observed - softmax(powers_of(observed) @ model.polynomial) @ model.added
        if len(loud):
            self._fit_channel(model)
        return np.column_stack([clean, rows, np.full(len(rows), floor_db)])

    def _measure_noise(self) -> float:
        """Updates the noise's mean and variance, and returns the background level."""
        levels_db = self._recent[:, -1]
        floor_db = _quantile(levels_db, COMPENSATION.floor_quantile)
        quiet = self._recent[np.abs(levels_db - floor_db) < COMPENSATION.noise_db, :CEPSTRA]
        self._noise = quiet.mean(axis=0)
        self._noise_variance = np.maximum(
            COMPENSATION.noise_variance_gain * quiet.var(axis=0), COMPENSATION.min_noise_variance
        )
        return floor_db

    def _follow_burst(self, loud: Floats, frames: int) -> None:
        """Collects a burst's loud frames. After a pause, adds its channel to the mean."""
        self._burst = np.concatenate([self._burst, loud])[-COMPENSATION.burst_frames :]
        self._pause_frames = 0 if len(loud) else self._pause_frames + frames
        if self._pause_frames >= COMPENSATION.pause_frames and (count := len(self._burst)):
            self._channel_frames = min(
                self._channel_frames + count, COMPENSATION.channel_memory_frames
            )
            self._mean_channel += (
                count
                / (self._channel_frames + COMPENSATION.held_frames)
                * (self._channel - self._mean_channel)
            )
            self._burst, self._channel = self._burst[:0], self._mean_channel.copy()
        self._burst_age = self._burst_age + frames if len(self._burst) else 0

    def _noisy_model(self) -> "_NoisyModel":
        """Returns the distribution of y - h in each state, for the current n and h."""
        noise_by_speech = np.exp((self._noise - self._channel) @ TO_BANDS) / self._band_powers
        gains = 1 + noise_by_speech  # (states, bands)
        added = np.log(gains) @ TO_CEPSTRA
        jacobians = (1 / gains @ _BY_BAND).reshape(-1, CEPSTRA, CEPSTRA)
        # jacobians^2 var(x) + (I - jacobians)^2 var(n), multiplied out
        variances = (jacobians**2 @ (self._variances + self._noise_variance)[:, :, None])[:, :, 0]
        variances += (1 - 2 * jacobians.diagonal(axis1=1, axis2=2)) * self._noise_variance
        polynomial = as_polynomial(self._odds, self._means + added, variances)
        return _NoisyModel(added, jacobians, variances, polynomial)

    def _fit_channel(self, model: "_NoisyModel") -> None:
        """Takes one Gauss-Newton step of expectation-maximisation towards the MAP h[1:]."""
        observed = self._burst - self._channel
        posteriors = (
            softmax(powers_of(observed) @ model.polynomial) / COMPENSATION.frames_per_observation
        )
        counts = posteriors.sum(axis=0)[:, None]
        residuals = posteriors.T @ observed - counts * (self._means + model.added)
        jacobians = model.jacobians.reshape(-1, CEPSTRA)[:, 1:]
        precision = np.array(COMPENSATION.channel_deviations) ** -2
        gradient = (residuals / model.variances).ravel() @ jacobians
        gradient += precision * (self._mean_channel - self._channel)[1:]
        curvature = jacobians.T * (counts / model.variances).ravel() @ jacobians + np.diag(
            precision
        )
        self._channel[1:] += np.linalg.solve(curvature, gradient)


class _NoisyModel(NamedTuple):
    """The linearised model of noisy speech, with one row for each state."""

    added: Floats  # g
    jacobians: Floats  # dy / dx, which is also dy / dh
    variances: Floats  # of y
    polynomial: Floats  # scores y - h


def _quantile(values: Floats, share: float) -> float:
    return float(np.sort(values)[int(share * len(values))])
