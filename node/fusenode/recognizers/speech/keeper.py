"""Keeps what a recogniser learns in its model's folder."""

import logging
from contextlib import suppress
from threading import Thread

from fusenode.core.errors import InputError
from fusenode.speech import PhoneModel, SpeechRecognizer
from fusenode.speech.phone_models.learned import Learned, revision_on_disk

log = logging.getLogger(__name__)

_SAVE_EVERY_NS = 120 * 10**9  # about 6 MB each time, which a memory card has to last through
_LOOK_EVERY_NS = 10**9  # for a change from outside


class Keeper:
    """It writes on a thread, so that no command waits.

    What other nodes or a training add to the folder is merged with what this node has learned.
    A reset, or a replacement of the folder's sums, is taken up and never written over.
    """

    def __init__(self, folder: str, model: PhoneModel) -> None:
        self._folder, self._phones = folder, model.phones
        self._base = model.learned  # the recogniser has this, and perhaps more that is not saved
        self._stored: Learned | None = None  # what the folder holds, until it is taken up
        self._revision: bytes | None = b""  # unknown, so the first look reads the folder
        self._warned = False
        self._due_ns = self._look_ns = 0
        self._writer: Thread | None = None

    def keep(self, recognizer: SpeechRecognizer, now_ns: int) -> None:
        """Call it often, between commands."""
        if self._writer and self._writer.is_alive():
            return
        model = recognizer.model
        assert isinstance(model, PhoneModel)
        if now_ns >= self._look_ns:
            self._look_ns = now_ns + _LOOK_EVERY_NS
            self._look()
        learned = model.learned
        if stored := self._stored:
            if (learned := learned.merged(self._base, stored)) is not model.learned:
                log.info("what %s has learned was changed from outside; taking it up", self._folder)
                recognizer.use(model.knowing(learned))
            self._base, self._stored = stored, None
            if not stored.commands:
                self._due_ns = now_ns  # so that a second reset, too, finds something to erase
        if learned.commands > self._base.commands and now_ns >= self._due_ns:
            self._due_ns = now_ns + _SAVE_EVERY_NS
            self._writer = Thread(target=self._write, args=(learned,))
            self._writer.start()

    def finish(self, recognizer: SpeechRecognizer) -> None:
        self._wait()
        self._due_ns = 0
        self.keep(recognizer, 0)
        self._wait()

    def _wait(self) -> None:
        if self._writer:
            self._writer.join()

    def _look(self) -> None:
        if (revision := revision_on_disk(self._folder)) != self._revision:
            self._revision = revision
            with suppress(InputError):  # it is reported when there is something to save
                self._stored = Learned.stored(self._folder, self._phones)

    def _write(self, learned: Learned) -> None:
        try:
            self._stored, self._revision = learned.add_to(self._folder, self._phones, self._base)
            self._base = learned
        except (InputError, OSError) as error:
            if not self._warned:
                log.warning("what the speech model learns will be lost at the end: %s", error)
            self._warned = True
