"""The base class of the workers that run recognisers in a node."""

from collections.abc import Iterable, Mapping, Sequence

from fusenode.core.description import hypothesis_topic
from fusenode.core.envelope import Envelope
from fusenode.core.parts import Worker
from fusenode.core.sensors import Stream
from fusewire import Hypothesis, Message


class RecognizerWorker(Worker):
    """A worker that reads the streams chosen in the launch file, and publishes NAME/hypothesis.

    Override `recognize`, and `flush` if a hypothesis can be pending when the input ends. Your
    constructor gets the keyword `model` (the model's folder, as text), the options from the launch
    file, and the three keywords below, which it passes on to this constructor.

    Args:
        name: The recogniser's name in the launch file.
        inputs: What `RecognizerKind.select_inputs` chose, each `Stream` as a plain map.
        live: False when `fusenode process` runs a recording. Change no files then.

    Attributes:
        streams: The `Stream` objects of `inputs`, in the same order.
        topic: Where the hypotheses are published.
    """

    def __init__(self, name: str, inputs: Sequence[Mapping[str, str]], live: bool) -> None:
        self.name, self.live = name, live
        self.streams = [Stream(**stream) for stream in inputs]
        self.topic = hypothesis_topic(name)
        self.inputs = [stream.topic for stream in self.streams]
        self.outputs = {self.topic: Hypothesis}
        self._last_seq: dict[str, int] = {}

    def recognize(self, message: Message, now_ns: int) -> Iterable[Envelope]:
        """Takes one picture or one block of sound, and gives the hypotheses that it leads to.

        Args:
            message: A `fusewire.Image` or `fusewire.Audio`. Its array is read-only.
            now_ns: The node's time, in nanoseconds.

        Raises:
            InputError: To reject this one message.
        """
        raise NotImplementedError

    def flush(self) -> Iterable[Envelope]:
        """Gives the hypotheses that are still pending after the last input."""
        return ()

    def update(self, message: Message, now_ns: int) -> list[Message]:
        self._last_seq[message.topic] = message.seq
        return self._as_messages(self.recognize(message, now_ns))

    def finish(self) -> list[Message]:
        return self._as_messages(self.flush())

    def _as_messages(self, hypotheses: Iterable[Envelope]) -> list[Message]:
        return [
            Hypothesis(self.topic, each.to_dict(), each.end_ns, meta={"inputs": {**self._last_seq}})
            for each in hypotheses
        ]
