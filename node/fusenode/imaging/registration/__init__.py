"""Finds and keeps the mapping between a rig's thermal and visible pictures.

There are three ways to get a mapping:

- `clip.calibrate` finds it from recorded frames.
- `online.aligner.Aligner` finds and follows it while the rig runs.
- `points` fits it to point pairs that were picked by hand, which `points_file` reads.

The first two make a `prepared_image`, reduce them to edge directions in `edges`, and align
those in `matching`. `mapping` is the model that is fitted, `geometry` has helpers for homographies,
and `parameters` holds the tuned constants. `lens_file` reads lens calibrations, and `overlay` draws
a picture for checking the result.
"""

from fusenode.imaging.registration.clip import calibrate
from fusenode.imaging.registration.matching.estimate import RegistrationError
from fusenode.imaging.registration.online.aligner import Aligner

__all__ = ["Aligner", "RegistrationError", "calibrate"]
