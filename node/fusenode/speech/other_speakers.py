"""Merges a trained model's results with those of a speaker-independent model of its grammar.

The trained model is the more accurate for its own speakers, and rejects everybody else. So the
other model's command is published only where the trained model has found none.
"""

from collections import deque
from collections.abc import Sequence

from fusenode.speech.decoding.revisions import Revisions
from fusenode.speech.hypothesis import SpeechHypothesis

_KEPT_COMMANDS = 64


class ResultMerger:
    """Only the trained model's partial results are published."""

    def __init__(self) -> None:
        self._revisions = Revisions()
        self._waiting: list[SpeechHypothesis] = []
        self._published: deque[SpeechHypothesis] = deque(maxlen=_KEPT_COMMANDS)

    def merge(
        self,
        trained: Sequence[SpeechHypothesis],
        general: Sequence[SpeechHypothesis],
        *,
        last: bool = False,
    ) -> list[SpeechHypothesis]:
        """Takes each model's new hypotheses. `last` says that the stream has ended."""
        results = []
        self._waiting += [each for each in general if each.is_command]
        for each in trained:
            results += self._publish(each) if each.words else self._revisions.withdraw()
        while self._waiting and not self._revisions.partial:
            results += self._publish(self._waiting.pop(0))
        if last:
            self._published.clear()
        return results

    def _publish(self, new: SpeechHypothesis) -> list[SpeechHypothesis]:
        if any(_overlap(new, command) for command in self._published):
            return self._revisions.withdraw()
        if new.final:
            self._published.append(new)
        return self._revisions.publish(new)


def _overlap(one: SpeechHypothesis, other: SpeechHypothesis) -> bool:
    """Whether they share over half of the shorter one's time."""
    shared_ns = min(one.end_ns, other.end_ns) - max(one.start_ns, other.start_ns)
    return 2 * shared_ns > min(each.end_ns - each.start_ns for each in (one, other))
