"""Sparse running sums, for the few senones that have been observed."""

from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints


class KeyedSums(NamedTuple):
    """One row of sums for each key."""

    keys: Ints  # ascending
    rows: Floats  # (keys, size)

    @classmethod
    def empty(cls, size: int) -> "KeyedSums":
        return cls(np.empty(0, int), np.empty((0, size), np.float32))

    @classmethod
    def by_key(cls, keys: Ints, rows: Floats) -> "KeyedSums":
        """Adds up the rows that have the same key."""
        distinct, places = np.unique(keys, return_inverse=True)
        members = (places == np.arange(len(distinct))[:, None]).astype(np.float32)
        return cls(distinct, members @ rows)

    def plus(self, other: "KeyedSums", keep: float) -> "KeyedSums":
        """Returns keep * self + other."""
        keys = np.union1d(self.keys, other.keys)
        rows = self.of(keys)
        rows *= keep
        rows[keys.searchsorted(other.keys)] += other.rows
        return KeyedSums(keys, rows)

    def of(self, keys: Ints) -> Floats:
        """Returns the rows of these keys, with zeros for an unknown key."""
        rows = np.zeros((len(keys), self.rows.shape[1]), np.float32)
        known = np.isin(keys, self.keys)
        rows[known] = self.rows[self.keys.searchsorted(keys[known])]
        return rows
