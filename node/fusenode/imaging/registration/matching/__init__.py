"""Aligns the edges of two pictures, from coarse to fine.

1. `coarse_search` tries every zoom, roll, mirroring and shift, and returns the best guesses.
2. `tiles` correlates small tiles of the two pictures around one guess.
3. `tile_fit` fits a better mapping to those correlations, and scores it.
4. `estimate` repeats steps 2 and 3 at rising resolutions, and accepts or refuses the best fit.
"""
