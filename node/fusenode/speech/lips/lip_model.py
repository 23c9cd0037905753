"""The video stream's model: linear discriminant analysis (LDA), then Gaussian mixtures.

The classes for both are the audio model's HMM states.
"""

from dataclasses import dataclass

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.speech.hmm.mixtures import Mixtures, fit_mixtures
from fusenode.speech.hmm.topology import SILENCE
from fusenode.speech.lips.parameters import LIP_MODEL


@dataclass(frozen=True, eq=False)
class LipModel:
    """Scores the HMM states from the contexts that `MouthHistory` gives."""

    face: Floats | None  # the average eyes and nose, to which the tracker aligns a face
    projection: Floats  # (CONTEXT_SIZE, dimensions)
    mixtures: Mixtures
    scale: float  # gives this stream's scores the spread of the audio's
    trust: float  # scales the lips' weight; below 1 if there was little training data

    def log_likelihoods(self, contexts: Floats) -> Floats:
        return self.mixtures.log_likelihoods(contexts @ self.projection)


def fit_lda(contexts: Floats, states: Ints) -> Floats:
    """Returns the LDA projection that best separates the speech states."""
    order = np.flatnonzero(states != SILENCE)
    order = order[np.argsort(states[order], kind="stable")]
    x = contexts[order]
    x -= x.mean(axis=0)
    _, starts, counts = np.unique(states[order], return_index=True, return_counts=True)
    sums = np.array([group.sum(axis=0) for group in np.split(x, starts[1:])], float)
    return lda_directions(x.T @ x, sums, counts)


def lda_directions(scatter: Floats, sums: Floats, counts: Floats | Ints) -> Floats:
    """Returns the directions v with the largest v' B v / v' W v, scaled to v' W v = 1.

    B is the covariance between the states' means, and W the covariance within states. W is
    shrunk towards a multiple of the identity, the more so the fewer frames there are. `scatter`
    is the sum of x x' over centred frames, and `sums` is the sum of x for each state.
    """
    frames = int(counts.sum())
    between = (sums / counts[:, None]).T @ sums / frames
    within = scatter / frames - between
    shrinkage = 1e-3 + (4 * len(within) / frames) ** 2
    within += (shrinkage * np.trace(within) / len(within) + 1e-9) * np.eye(len(within))
    whiten = np.linalg.inv(np.linalg.cholesky(within))
    directions = np.linalg.eigh(whiten @ between @ whiten.T)[1][:, ::-1]
    return np.ascontiguousarray(
        whiten.T @ directions[:, : min(LIP_MODEL.dimensions, len(counts))], np.float32
    )


def fit_lip_mixtures(features: Floats, states: Ints, state_count: int) -> Mixtures:
    return fit_mixtures(
        features,
        states,
        state_count,
        components=LIP_MODEL.components,
        frames_per_component=LIP_MODEL.frames_per_component,
        prior_frames=LIP_MODEL.prior_frames,
        background_components=LIP_MODEL.silence_components,
    )


def score_spread(mixtures: Mixtures, features: Floats) -> float:
    """Returns the median, over frames, of the standard deviation of the states' scores."""
    scores = mixtures.log_likelihoods(features[:: len(features) // 2000 + 1])
    return float(np.median(scores.std(axis=1))) + 1e-6
