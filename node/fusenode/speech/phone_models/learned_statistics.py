"""Stores and merges what a phone model has learned. It holds statistics, and no recordings.

Several processes may learn into one folder. Each remembers the stored statistics that it started
from, and adds only what it has learned since, while it holds a lock on the model's folder.
"""

import logging
import math
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fusenode.core.errors import InputError
from fusenode.core.files import locked, read_bytes
from fusenode.core.models import (
    DamagedModelError,
    damaged_model,
    load_model,
    overwrite_error,
    save_model,
)
from fusenode.speech.frames import FRAME_RATE_HZ
from fusenode.speech.phone_models.acoustic_model import PhoneSet
from fusenode.speech.phone_models.keyed_sums import KeyedSums
from fusenode.speech.phone_models.lip_adaptation import LipSums
from fusenode.speech.phone_models.parameters import LEARNING
from fusenode.speech.phone_models.speaker_adaptation import VoiceSums

log = logging.getLogger(__name__)

_FOLDER, _KIND, _VERSION = "learned", "learned speech", 1
# How many of the latest commands' checksums are kept in memory, stored, and compared.
MAX_CHECKSUMS, _STORED_CHECKSUMS, _COMPARED_CHECKSUMS = 20_000, 2000, 1000


def forgetting_factor(frames: float) -> float:
    """Returns the forgetting factor for old statistics after this many new frames of speech."""
    return math.exp(-frames / LEARNING.memory_frames)


@dataclass(frozen=True, eq=False)
class LearnedStatistics:
    """The adaptation statistics. They are kept by senone, so they suit any grammar."""

    acoustic_model: str  # the fingerprint of the acoustic model that they belong to
    voice: VoiceSums
    lips: LipSums | None = None
    commands: int = 0
    filmed_commands: int = 0  # the commands that the lips learned from
    speech_s: float = 0.0
    speech_level_db: float = 0.0
    # a checksum of each command, to compare what two copies have learned
    marks: tuple[str, ...] = ()

    @classmethod
    def nothing(cls, phones: PhoneSet) -> "LearnedStatistics":
        return cls(phones.fingerprint, VoiceSums.empty(phones))

    def includes(self, other: "LearnedStatistics") -> bool:
        """Returns whether this has learned from every command that `other` has."""
        if self.commands < other.commands or self.filmed_commands < other.filmed_commands:
            return False
        same_totals = (self.commands, self.speech_s) == (other.commands, other.speech_s)
        same_totals &= self.speech_level_db == other.speech_level_db
        return same_totals or set(other.marks[-_COMPARED_CHECKSUMS:]) <= set(self.marks)

    def merged(self, base: "LearnedStatistics", stored: "LearnedStatistics") -> "LearnedStatistics":
        """Returns `stored` plus what this has learned since `base`.

        If `stored` does not include `base`, somebody has reset or replaced it, and it is
        returned unchanged.
        """
        if not stored.includes(replace(base, filmed_commands=0)):
            return stored
        if (stored.commands, stored.filmed_commands) == (base.commands, base.filmed_commands):
            return self
        if not (commands := self.commands - base.commands):
            return stored
        speech_s = self.speech_s - base.speech_s
        keep, lips, filmed = forgetting_factor(speech_s * FRAME_RATE_HZ), stored.lips, 0
        if self.lips and stored.filmed_commands >= base.filmed_commands:  # the lips were not reset
            filmed, empty = self.filmed_commands - base.filmed_commands, LipSums.empty()
            lips = self.lips.merged(base.lips or empty, stored.lips or empty, keep, filmed)
        return replace(
            self,
            voice=self.voice.merged(base.voice, stored.voice, keep),
            lips=lips,
            commands=stored.commands + commands,
            filmed_commands=stored.filmed_commands + filmed,
            speech_s=stored.speech_s + speech_s,
            marks=(*stored.marks, *self.marks[-commands:]),
        )

    def add_to(
        self, model: str | Path, phones: PhoneSet, base: "LearnedStatistics"
    ) -> tuple["LearnedStatistics", bytes | None]:
        """Adds what this has learned since `base` to the model's folder.

        Returns the folder's new content, and its revision.
        """
        with locked(model):
            stored = self.stored(model, phones)
            if (merged := self.merged(base, stored)) is not stored:
                merged._write(model)
            return merged, revision_on_disk(model)

    def check_destination(self, model: str | Path, phones: PhoneSet) -> None:
        """Raises InputError if neither this nor the folder's statistics include the other."""
        try:
            stored = self.stored(model, phones)
        except _OtherModelError:
            raise overwrite_error(model, "voices that another acoustic model learned") from None
        except InputError:
            if self.commands:
                raise
            return  # nothing will be written
        if not (self.includes(stored) or stored.includes(self)):
            raise overwrite_error(model, f"what it learned from {stored.commands} other commands")

    def save(self, model: str | Path, phones: PhoneSet, *, overwrite: bool = False) -> None:
        """Writes atomically into the model's folder, unless that already has this and more."""
        if not self.commands:
            return
        with locked(model):
            if not overwrite:
                self.check_destination(model, phones)
            if overwrite or self.includes(self.stored(model, phones)):
                self._write(model)

    def _write(self, model: str | Path) -> None:
        settings = {key: value for key, value in vars(self).items() if np.isscalar(value)}
        settings["marks"] = " ".join(self.marks[-_STORED_CHECKSUMS:])
        arrays = {"gaussians": self.voice.gaussians, **_arrays_of(self.voice.shares, "shares")}
        if self.lips:
            settings["lip_information"] = self.lips.information
            arrays |= {"scatter": self.lips.scatter, **_arrays_of(self.lips.contexts, "contexts")}
        folder = Path(model) / _FOLDER
        save_model(folder, _KIND, _VERSION, settings, arrays, overwrite=True, private=True)

    @classmethod
    def load(cls, model: str | Path, phones: PhoneSet) -> "LearnedStatistics":
        """Reads the statistics. If they are unusable it warns, since the model works without
        them.
        """
        try:
            return cls._read(model, phones)
        except (DamagedModelError, _OtherModelError):
            log.warning(
                "what %s has learned is damaged or for another model, and is not used; "
                "clear it with: fusenode speech reset %s",
                *(model, model),
            )
        except InputError as error:
            log.warning("the model works without the voices that it has learned, as %s", error)
        return cls.nothing(phones)

    @classmethod
    def stored(cls, model: str | Path, phones: PhoneSet) -> "LearnedStatistics":
        """Reads the statistics before they are replaced. Damaged ones count as empty.

        Raises InputError if they are intact but cannot be used here, so that they are not lost.
        """
        try:
            return cls._read(model, phones)
        except DamagedModelError:
            return cls.nothing(phones)

    @classmethod
    def _read(cls, model: str | Path, phones: PhoneSet) -> "LearnedStatistics":
        if revision_on_disk(model) is None:
            return cls.nothing(phones)
        folder = Path(model) / _FOLDER
        try:
            settings, arrays = load_model(folder, _KIND, _VERSION)
        except InputError:  # a running node may have saved between our reading the two files
            settings, arrays = load_model(folder, _KIND, _VERSION)
        if settings.get("acoustic_model") != phones.fingerprint:
            raise _OtherModelError(f"{folder} is for another acoustic model; reset it")
        try:
            lips = None
            if "scatter" in arrays:
                contexts = KeyedSums(arrays["contexts_keys"], arrays["contexts_rows"])
                lips = LipSums(contexts, arrays["scatter"], float(settings["lip_information"]))
            return cls(
                phones.fingerprint,
                VoiceSums(
                    arrays["gaussians"], KeyedSums(arrays["shares_keys"], arrays["shares_rows"])
                ),
                lips,
                int(settings["commands"]),
                int(settings["filmed_commands"]),
                float(settings["speech_s"]),
                float(settings["speech_level_db"]),
                # Older files have no checksums, so one value stands for all their commands.
                tuple(str(settings.get("marks", settings["speech_level_db"])).split()),
            )
        except (ArithmeticError, KeyError, TypeError, ValueError):
            raise damaged_model(folder) from None


class _OtherModelError(InputError):
    """The statistics are intact, but they belong to another acoustic model."""


def revision_on_disk(model: str | Path) -> bytes | None:
    """Returns a value that changes with every save, or None if nothing is stored."""
    try:
        return read_bytes(Path(model) / _FOLDER / "manifest.json")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (InputError, OSError):
        return b""  # the file exists but is unreadable; loading it reports why


def check_nothing_learned(model: str | Path) -> None:
    """Raises InputError if the folder has learned anything, which a word model would lose."""
    if revision_on_disk(model) is not None:
        raise overwrite_error(model, "the voices that a built model has learned")


def erase_learned(model: str | Path) -> None:
    with locked(model):
        if (folder := Path(model) / _FOLDER).exists():
            (folder / "manifest.json").unlink(missing_ok=True)  # first, so a crash leaves none
            shutil.rmtree(folder)


def erase_lips(model: str | Path, phones: PhoneSet) -> None:
    with locked(model):
        if (learned := LearnedStatistics.stored(model, phones)).lips:
            replace(learned, lips=None, filmed_commands=0)._write(model)


def _arrays_of(sums: KeyedSums, name: str) -> dict[str, np.ndarray]:
    return {f"{name}_keys": sums.keys, f"{name}_rows": sums.rows}
