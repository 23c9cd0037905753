"""Calibration from one pair of pictures or from a clip of any length."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from fusenode.imaging.calibration import Calibration, Lens
from fusenode.imaging.registration.mapping import RadialHomography
from fusenode.imaging.registration.matching.coarse_search import SWEEPS
from fusenode.imaging.registration.matching.estimate import RegistrationError, calibrated, estimate
from fusenode.imaging.registration.parameters import REGISTRATION
from fusenode.imaging.registration.prepared_image import Image, PreparedPair
from fusenode.imaging.thermal import ThermalSettings


def calibrate(
    pairs: Iterable[tuple[Image, Image]],
    *,
    visible_lens: Lens | None = None,
    ir_lens: Lens | None = None,
    thermal: ThermalSettings | None = None,
) -> Calibration:
    """Finds the mapping between a rig's cameras from frames that they took together.

    Up to 12 pairs, spread evenly over the clip, are used. A lit scene with outlines all over it
    works best. Pairs whose sizes differ from those of the first usable pair are skipped.

    Args:
        pairs: One or more (visible, IR) frames. Visible frames are uint8 grey or BGR. IR frames are
            uint16 counts or uint8 pictures.
        visible_lens: The visible camera's lens distortion, if known.
        ir_lens: The IR camera's lens distortion. If None, one radial term is estimated, and kept if
            it is over 5%.
        thermal: The thermal camera's palette and masks.

    Returns:
        The calibration for the frame sizes of the first usable pair, with its confidence.

    Raises:
        RegistrationError: The pictures do not determine the mapping. The message says why, and what
            to try. This is a kind of `InputError`.
        InputError: A frame has the wrong type or shape.
    """
    clip: list[PreparedPair] = []
    stride, to_skip = 1, 0
    problem = "there are no pictures to calibrate from; give at least one pair"
    for visible, ir in pairs:
        if to_skip:
            to_skip -= 1
            continue
        pair = PreparedPair.of(visible, ir, visible_lens, ir_lens, thermal)
        if reason := pair.why_unusable():
            problem = f"{reason}; use a lit scene with both warm and cool things in it"
        elif not clip or pair.sizes == clip[0].sizes:
            clip.append(pair)
            if len(clip) > REGISTRATION.max_clip_pairs:
                clip, stride = clip[::2], 2 * stride
            to_skip = stride - 1
    if not clip:
        raise RegistrationError(problem)

    sizes = clip[0].sizes
    rig = replace(Calibration.stretched(*sizes), visible_lens=visible_lens, ir_lens=ir_lens)
    # The coarse search reads only the first few, so those should lie far apart.
    clip = [pair for start in range(4) for pair in clip[start::4]]
    return calibrated(
        rig.resized(*sizes), estimate(clip, SWEEPS, RadialHomography(rig.ir_to_visible))
    )
