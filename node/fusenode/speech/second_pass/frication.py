"""Tells a final fricative from a final stop, as in "stuff" and "stop", by the level of the sound.

A stop closes the mouth, so the high frequencies die away after the vowel. A fricative keeps them
up. An F is so faint that both passes give little weight to that difference.
"""

from collections.abc import Sequence

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.speech.grammar.pronouncing import is_vowel
from fusenode.speech.phone_models.mfcc import RATE_HZ
from fusenode.speech.second_pass.endpointing import Loudness, band_powers
from fusenode.speech.second_pass.parameters import FRICATION

STOPS, FRICATIVES = ("P", "T", "K"), ("F", "TH", "S", "SH")  # the voiceless ones


def ends_in_frication(frames: Floats, loudness: Loudness) -> bool:
    """Returns whether steady noise follows the last vowel. `frames` has a row of samples each.

    A second talker may fill a stop's silence, so the answer is then no.
    """
    vowel_end = np.flatnonzero(loudness.levels_db > loudness.peak_db - FRICATION.vowel_db)[-1] + 1
    levels_db = 10 * np.log10(band_powers(frames, FRICATION.lowest_hz, RATE_HZ // 2))
    after_db = levels_db[vowel_end : vowel_end + FRICATION.frames]
    if loudness.is_over_talk or len(after_db) < FRICATION.frames:
        return False
    audible_db = np.quantile(levels_db, FRICATION.floor_quantile) + FRICATION.above_floor_db
    steady_db = after_db[: FRICATION.onset_frames].mean() - FRICATION.max_fall_db
    return bool(after_db.min() > max(audible_db, steady_db))


def ends_in_vowel_and(consonants: Sequence[str], variants: Sequence[Sequence[str]]) -> bool:
    """Returns whether each pronunciation of a word ends in a vowel and one of the consonants."""
    return all(len(way) > 1 and is_vowel(way[-2]) and way[-1] in consonants for way in variants)
