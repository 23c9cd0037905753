"""Keeps a running speech recogniser in step with the statistics in its model's folder."""

import logging
from contextlib import suppress

from fusenode.core.errors import InputError
from fusenode.core.state_saver import StateSaver
from fusenode.speech import PhoneModel, SpeechRecognizer
from fusenode.speech.phone_models.learned_statistics import LearnedStatistics, revision_on_disk

log = logging.getLogger(__name__)

_SAVE_PERIOD_NS = 120 * 10**9  # each save writes about 6 MB
_CHECK_PERIOD_NS = 10**9


class ModelSync:
    """Saves what this node learns, and merges in what other nodes or a training have saved.

    If the folder's statistics are reset or replaced, this node adopts them and drops its own.
    """

    def __init__(self, folder: str, model: PhoneModel) -> None:
        self._folder, self._phones = folder, model.phones
        self._base = model.learned  # the part of the recogniser's statistics that is saved
        # What the folder holds, until it has been merged.
        self._stored: LearnedStatistics | None = None
        self._revision: bytes | None = b""  # unknown, so the first check reads the folder
        self._check_ns = 0
        self._saver = StateSaver(folder, _SAVE_PERIOD_NS)

    def update(self, recognizer: SpeechRecognizer, now_ns: int) -> None:
        """Call it often, but only between commands."""
        if self._saver.is_writing:
            return
        model = recognizer.model
        assert isinstance(model, PhoneModel)
        if now_ns >= self._check_ns:
            self._check_ns = now_ns + _CHECK_PERIOD_NS
            self._check_folder()
        learned = model.learned
        if stored := self._stored:
            if (learned := learned.merged(self._base, stored)) is not model.learned:
                log.info("what %s has learned was changed from outside; taking it up", self._folder)
                recognizer.use(model.with_learned(learned))
            self._base, self._stored = stored, None
            if not stored.commands:
                self._saver.end_period()  # so that a second reset also finds something to erase
        if learned.commands > self._base.commands:
            self._saver.save_if_due(lambda: self._write(learned), now_ns)

    def finish(self, recognizer: SpeechRecognizer) -> None:
        self._saver.finish(lambda: self.update(recognizer, 0))

    def _check_folder(self) -> None:
        if (revision := revision_on_disk(self._folder)) != self._revision:
            self._revision = revision
            with suppress(InputError):  # it is reported when there is something to save
                self._stored = LearnedStatistics.stored(self._folder, self._phones)

    def _write(self, learned: LearnedStatistics) -> None:
        self._stored, self._revision = learned.add_to(self._folder, self._phones, self._base)
        self._base = learned
