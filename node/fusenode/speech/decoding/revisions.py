"""Numbers the hypotheses of a stream, and keeps the promise that stable words do not change."""

from dataclasses import replace

from fusenode.speech.hypothesis import SpeechHypothesis


class Revisions:
    """`partial` is the latest hypothesis, unless that was final."""

    def __init__(self) -> None:
        self.partial: SpeechHypothesis | None = None
        self._id = -1

    def withdraw_if_contradicted(self, words: list[str]) -> list[SpeechHypothesis]:
        stable = [word.word for word in self.partial.words if word.stable] if self.partial else []
        return [] if stable == words[: len(stable)] else self.withdraw()

    def publish(self, hypothesis: SpeechHypothesis) -> list[SpeechHypothesis]:
        """Gives a hypothesis its id and revision. A withdrawal may have to precede it."""
        results = self.withdraw_if_contradicted([word.word for word in hypothesis.words])
        if not self.partial:
            # Ids are based on the time, so that a restarted decoder repeats none.
            self._id = max(self._id + 1, hypothesis.start_ns // 10**6)
        revision = self.partial.revision + 1 if self.partial else 0
        hypothesis = replace(hypothesis, id=self._id, revision=revision)
        self.partial = None if hypothesis.final else hypothesis
        return [*results, hypothesis]

    def withdraw(self) -> list[SpeechHypothesis]:
        partial, self.partial = self.partial, None
        if partial is None:
            return []
        revision = partial.revision + 1
        return [
            replace(
                partial, revision=revision, final=True, confidence=0.0, words=(), alternatives=()
            )
        ]
