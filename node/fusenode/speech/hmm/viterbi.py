"""Forced alignment: the best path through a given chain of HMM states."""

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.speech.kernels import kernel


@kernel
def best_path(scores: Floats, stay: Floats, optional: np.ndarray) -> Ints:
    """Returns each frame's position in the chain, by the Viterbi algorithm.

    `scores` is (frames, cells), where a cell is one position in the chain. `stay` is each cell's
    self-transition probability. A cell marked `optional` may be skipped.
    """
    frames, cells = scores.shape
    log_stay, log_leave = np.log(stay), np.log(1 - stay)
    total = np.full(cells, -np.inf)
    steps = np.zeros((frames, cells), np.int8)
    for cell in range(min(2 if optional[0] else 1, cells)):
        total[cell] = scores[0, cell]
    for frame in range(1, frames):
        for cell in range(cells - 1, -1, -1):
            best = total[cell] + log_stay[cell]
            for step in range(1, min(cell, 2 if optional[cell - 1] else 1) + 1):
                if total[cell - step] + log_leave[cell - step] > best:
                    best = total[cell - step] + log_leave[cell - step]
                    steps[frame, cell] = step
            total[cell] = best + scores[frame, cell]
    cell = cells - 1
    if cell and optional[cell] and total[cell - 1] > total[cell]:
        cell -= 1
    path = np.empty(frames, np.int64)
    for frame in range(frames - 1, -1, -1):
        path[frame] = cell
        cell -= steps[frame, cell]
    return path
