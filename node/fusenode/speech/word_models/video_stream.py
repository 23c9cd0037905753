"""The video stream's model: LDA on the audio model's states, and mixtures in that space."""

from dataclasses import dataclass

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.speech.word_models.hmms import SILENCE
from fusenode.speech.word_models.mixtures import Mixtures, fit_mixtures

_DIMENSIONS = 30


@dataclass(frozen=True, eq=False)
class LipModel:
    face: Floats | None  # the average eyes and nose, to which the tracker aligns a face
    projection: Floats  # (CONTEXT_SIZE, dimensions)
    mixtures: Mixtures
    scale: float  # gives this stream's scores the spread of the audio's
    trust: float  # the share of their weight that the lips get; below 1 after few clips

    def log_likelihoods(self, contexts: Floats) -> Floats:
        return self.mixtures.log_likelihoods(contexts @ self.projection)


def discriminant_projection(contexts: Floats, states: Ints) -> Floats:
    order = np.flatnonzero(states != SILENCE)
    order = order[np.argsort(states[order], kind="stable")]
    x = contexts[order]
    x -= x.mean(axis=0)
    _, starts, counts = np.unique(states[order], return_index=True, return_counts=True)
    sums = np.array([group.sum(axis=0) for group in np.split(x, starts[1:])], float)
    return discriminant_directions(x.T @ x, sums, counts)


def discriminant_directions(scatter: Floats, sums: Floats, counts: Floats | Ints) -> Floats:
    """LDA: the directions v with the largest v' B v / v' W v, scaled to v' W v = 1.

    B is the covariance between the states' means and W that within them, shrunk towards a
    sphere by as much as the data is scarce. `scatter` sums x x' over centred frames, and `sums`
    sums x by state.
    """
    frames = int(counts.sum())
    between = (sums / counts[:, None]).T @ sums / frames
    within = scatter / frames - between
    shrinkage = 1e-3 + (4 * len(within) / frames) ** 2
    within += (shrinkage * np.trace(within) / len(within) + 1e-9) * np.eye(len(within))
    whiten = np.linalg.inv(np.linalg.cholesky(within))
    directions = np.linalg.eigh(whiten @ between @ whiten.T)[1][:, ::-1]
    return np.ascontiguousarray(
        whiten.T @ directions[:, : min(_DIMENSIONS, len(counts))], np.float32
    )


def fit_lip_mixtures(features: Floats, states: Ints, state_count: int) -> Mixtures:
    return fit_mixtures(
        features,
        states,
        state_count,
        components=3,
        frames_per_component=60,
        prior_frames=50,
        background_components=16,
    )


def score_spread(mixtures: Mixtures, features: Floats) -> float:
    """How far the states' scores lie apart within a frame: their typical standard deviation."""
    scores = mixtures.log_likelihoods(features[:: len(features) // 2000 + 1])
    return float(np.median(scores.std(axis=1))) + 1e-6
