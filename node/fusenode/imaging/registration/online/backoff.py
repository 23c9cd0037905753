"""Spaces out searches that keep finding nothing."""

import cv2
import numpy as np

from fusenode.imaging.registration.edges import Field
from fusenode.imaging.registration.parameters import REGISTRATION
from fusenode.imaging.registration.prepared_image import PreparedPair


class SearchBackoff:
    """Doubles the wait after each search.

    The wait passes faster while the scene keeps changing. It ends at once if the scene changes
    after it stood still through the previous wait.
    """

    def __init__(self) -> None:
        self.tries = 0
        self._wait = 0
        self._scene: Field | None = None
        self._stood_still = False

    def shorten(self) -> None:
        self._wait -= REGISTRATION.new_scene_speedup

    def is_due(self, pair: PreparedPair) -> bool:
        """Counts one update, and returns whether to search now."""
        scene = pair.visible.thumbnail()
        is_new = (
            self._scene is None
            or _correlation(scene, self._scene) < REGISTRATION.same_scene_correlation
        )
        self._wait -= REGISTRATION.new_scene_speedup if is_new else 1
        if self._wait > 0 and not (is_new and self._stood_still):
            return False
        self.tries += 1
        self._wait = min(2 ** min(self.tries, 16), REGISTRATION.max_wait_updates)
        self._scene, self._stood_still = scene, not is_new
        return True


def _correlation(first: Field, second: Field) -> float:
    return float(np.max(cv2.matchTemplate(first, second, cv2.TM_CCOEFF_NORMED)))
