"""Fits the head of one modality, to all of its examples or to some of them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fusenode.activity.bayesian.linear import solve_linear
from fusenode.activity.bayesian.network import VariationalNetwork, fit_network, linear_network
from fusenode.activity.classifier import Head, LogitSums, fixed_noise
from fusenode.activity.examples import Examples
from fusenode.activity.features.kernel_basis import fit_basis, with_residual
from fusenode.activity.kernel_selection import balanced_weights, choose_settings
from fusenode.activity.parameters import KERNEL, NETWORK
from fusenode.core.arrays import Floats


class HeadTrainer:
    """Computes the kernel layer once, so that each further fit takes milliseconds.

    `hidden` gives the widths of any layers before the last. Those need gradient descent.
    """

    def __init__(
        self, modality: str, examples: Examples, classes: int, hidden: Sequence[int] = ()
    ) -> None:
        self.examples, self.settings = examples, choose_settings(examples)
        self._modality, self._classes, self._hidden = modality, classes, hidden
        self._basis = fit_basis(examples.all_windows, self.settings.shares)
        self._phi = self._basis.phi(examples.all_windows)
        self._mean_phi = examples.means(self._phi)

    def head(self) -> Head:
        """Returns the head that has learned from every example."""
        rotation, network = self._fit(np.ones(len(self._mean_phi), bool))
        return Head(self._modality, self.examples.trusted, self._basis.rotated(rotation), network)

    def held_out_logits(
        self, held_out: NDArray[np.bool_], tried: NDArray[np.bool_]
    ) -> dict[int, LogitSums]:
        """Learns from the other examples, and predicts the tried ones among those held out."""
        if held_out.all() or not (held_out & tried).any():
            return {}
        rotation, network = self._fit(~held_out)
        noise, starts, results = fixed_noise(self._modality, network), self.examples.starts, {}
        for n in np.flatnonzero(held_out & tried):
            phi = self._phi[starts[n] : starts[n + 1]] @ rotation
            logits = network.logits(with_residual(phi), noise).sum(axis=1, dtype=np.float64)
            results[int(self.examples.numbers[n])] = LogitSums(
                {self._modality: logits}, {self._modality: len(phi)}
            )
        return results

    def _fit(self, chosen: NDArray[np.bool_]) -> tuple[Floats, VariationalNetwork]:
        """Returns the rotation of the kernel layer, and the network that follows it."""
        x, truth = self._mean_phi[chosen], self.examples.truth[chosen]
        weights = balanced_weights(truth)
        targets = np.eye(self._classes)[truth] * NETWORK.target_sigmas
        # Without this, leaving out one of two labels would make the other win for any input.
        targets -= np.average(targets, axis=0, weights=weights)
        posterior = solve_linear(x, targets, self.settings.noise / weights, KERNEL.max_coordinates)
        rotation = posterior.rotation.astype(np.float32)
        if not self._hidden:
            return rotation, linear_network(posterior)
        # The examples say nothing about the residual, so its weights keep their prior.
        inputs = np.pad(x @ rotation, ((0, 0), (0, 1))).astype(np.float32)
        return rotation, fit_network(
            inputs, truth, weights.astype(np.float32), self._classes, self._hidden
        )
