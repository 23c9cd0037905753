"""What a phone model has learned by listening, and its form on disk: sums and counts only.

Several processes may learn into one folder. Each remembers the stored sums that it started
from, and adds only what it has gained since, while it holds a lock on the model's folder.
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
    save_model,
    would_lose,
)
from fusenode.speech.phone_models.phones import PhoneSet
from fusenode.speech.phone_models.sums import Sums
from fusenode.speech.phone_models.visemes import LipSums
from fusenode.speech.phone_models.voice import VoiceSums
from fusenode.speech.word_models.plp import FRAME_RATE_HZ

log = logging.getLogger(__name__)

_FOLDER, _KIND, _VERSION = "learned", "learned speech", 1
_MEMORY_FRAMES = 100_000  # of speech; older sums fade
# Of the latest commands' marks, so many are kept in memory, stored, and compared.
MAX_MARKS, _STORED_MARKS, _COMPARED_MARKS = 20_000, 2000, 1000


def fading(frames: float) -> float:
    """The share of the sums that is kept after so many more frames of speech."""
    return math.exp(-frames / _MEMORY_FRAMES)


@dataclass(frozen=True, eq=False)
class Learned:
    """It is kept by senone, so it serves any grammar on the same acoustic model."""

    acoustic_model: str  # a fingerprint
    voice: VoiceSums
    lips: LipSums | None = None
    commands: int = 0
    filmed_commands: int = 0
    speech_s: float = 0.0
    speech_level_db: float = 0.0
    marks: tuple[str, ...] = ()  # a checksum for each command, which shows who has learned from it

    @classmethod
    def nothing(cls, phones: PhoneSet) -> "Learned":
        return cls(phones.fingerprint, VoiceSums.empty(phones))

    def includes(self, other: "Learned") -> bool:
        """Whether this has learned from all that the other has."""
        if self.commands < other.commands or self.filmed_commands < other.filmed_commands:
            return False
        same_totals = (self.commands, self.speech_s) == (other.commands, other.speech_s)
        same_totals &= self.speech_level_db == other.speech_level_db
        return same_totals or set(other.marks[-_COMPARED_MARKS:]) <= set(self.marks)

    def merged(self, base: "Learned", stored: "Learned") -> "Learned":
        """`stored`, and what this has learned since `base`.

        If `stored` did not grow from `base`, somebody has reset or replaced it, and it stands.
        """
        if not stored.includes(replace(base, filmed_commands=0)):
            return stored
        if (stored.commands, stored.filmed_commands) == (base.commands, base.filmed_commands):
            return self
        if not (commands := self.commands - base.commands):
            return stored
        speech_s = self.speech_s - base.speech_s
        keep, lips, filmed = fading(speech_s * FRAME_RATE_HZ), stored.lips, 0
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
        self, model: str | Path, phones: PhoneSet, base: "Learned"
    ) -> tuple["Learned", bytes | None]:
        """Stores what this has learned since `base`. Gives what is then there, and its revision."""
        with locked(model):
            stored = self.stored(model, phones)
            if (merged := self.merged(base, stored)) is not stored:
                merged._write(model)
            return merged, revision_on_disk(model)

    def check_destination(self, model: str | Path, phones: PhoneSet) -> None:
        """Refuses a folder that has learned other things than this has."""
        try:
            stored = self.stored(model, phones)
        except _OtherModelError:
            raise would_lose(model, "voices that another acoustic model learned") from None
        except InputError:
            if self.commands:
                raise
            return  # nothing will be written
        if not (self.includes(stored) or stored.includes(self)):
            raise would_lose(model, f"what it learned from {stored.commands} other commands")

    def save(self, model: str | Path, phones: PhoneSet, *, overwrite: bool = False) -> None:
        """In one step, into a folder within the model's. If that has this and more, it stays."""
        if not self.commands:
            return
        with locked(model):
            if not overwrite:
                self.check_destination(model, phones)
            if overwrite or self.includes(self.stored(model, phones)):
                self._write(model)

    def _write(self, model: str | Path) -> None:
        settings = {key: value for key, value in vars(self).items() if np.isscalar(value)}
        settings["marks"] = " ".join(self.marks[-_STORED_MARKS:])
        arrays = {"gaussians": self.voice.gaussians, **_arrays_of(self.voice.shares, "shares")}
        if self.lips:
            settings["lip_information"] = self.lips.information
            arrays |= {"scatter": self.lips.scatter, **_arrays_of(self.lips.contexts, "contexts")}
        folder = Path(model) / _FOLDER
        save_model(folder, _KIND, _VERSION, settings, arrays, overwrite=True, private=True)

    @classmethod
    def load(cls, model: str | Path, phones: PhoneSet) -> "Learned":
        """The model works without it, so a fault is only a warning."""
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
    def stored(cls, model: str | Path, phones: PhoneSet) -> "Learned":
        """Raises InputError if the folder holds something of value that cannot be used here."""
        try:
            return cls._read(model, phones)
        except DamagedModelError:
            return cls.nothing(phones)

    @classmethod
    def _read(cls, model: str | Path, phones: PhoneSet) -> "Learned":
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
                contexts = Sums(arrays["contexts_keys"], arrays["contexts_rows"])
                lips = LipSums(contexts, arrays["scatter"], float(settings["lip_information"]))
            return cls(
                phones.fingerprint,
                VoiceSums(arrays["gaussians"], Sums(arrays["shares_keys"], arrays["shares_rows"])),
                lips,
                int(settings["commands"]),
                int(settings["filmed_commands"]),
                float(settings["speech_s"]),
                float(settings["speech_level_db"]),
                # Sums that were stored without marks get one for all of their commands.
                tuple(str(settings.get("marks", settings["speech_level_db"])).split()),
            )
        except (ArithmeticError, KeyError, TypeError, ValueError):
            raise damaged_model(folder) from None


class _OtherModelError(InputError):
    """The sums are whole, but they belong to another acoustic model."""


def revision_on_disk(model: str | Path) -> bytes | None:
    """Changes whenever what the model has learned is saved or erased. None if there is nothing."""
    try:
        return read_bytes(Path(model) / _FOLDER / "manifest.json")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (InputError, OSError):
        return b""  # something is there, which loading will explain


def check_unused(model: str | Path) -> None:
    """Refuses a folder that has learned anything, for a model that could not use it."""
    if revision_on_disk(model) is not None:
        raise would_lose(model, "the voices that a built model has learned")


def erase_learned(model: str | Path) -> None:
    with locked(model):
        if (folder := Path(model) / _FOLDER).exists():
            (folder / "manifest.json").unlink(missing_ok=True)  # first, so a crash leaves none
            shutil.rmtree(folder)


def erase_lips(model: str | Path, phones: PhoneSet) -> None:
    with locked(model):
        if (learned := Learned.stored(model, phones)).lips:
            replace(learned, lips=None, filmed_commands=0)._write(model)


def _arrays_of(sums: Sums, name: str) -> dict[str, np.ndarray]:
    return {f"{name}_keys": sums.keys, f"{name}_rows": sums.rows}
