"""Running sums that fade, for the few senones that have been heard."""

from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints


class Sums(NamedTuple):
    keys: Ints  # ascending
    rows: Floats  # (keys, size)

    @classmethod
    def empty(cls, size: int) -> "Sums":
        return cls(np.empty(0, int), np.empty((0, size), np.float32))

    @classmethod
    def by_key(cls, keys: Ints, rows: Floats) -> "Sums":
        distinct, places = np.unique(keys, return_inverse=True)
        members = (places == np.arange(len(distinct))[:, None]).astype(np.float32)
        return cls(distinct, members @ rows)

    def plus(self, other: "Sums", keep: float) -> "Sums":
        """keep * self + other."""
        keys = np.union1d(self.keys, other.keys)
        rows = self.of(keys)
        rows *= keep
        rows[keys.searchsorted(other.keys)] += other.rows
        return Sums(keys, rows)

    def of(self, keys: Ints) -> Floats:
        """Zeros for a key that was never added."""
        rows = np.zeros((len(keys), self.rows.shape[1]), np.float32)
        known = np.isin(keys, self.keys)
        rows[known] = self.rows[self.keys.searchsorted(keys[known])]
        return rows
