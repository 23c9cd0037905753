"""The gateway's table of each topic's publisher and subscribers. It does no I/O."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass

from fusewire.directory import DIRECT_MARK, UNDECIDED_MARK, Listing
from fusewire.errors import WireError
from fusewire.gateway.history import has_history
from fusewire.local.memory import Address
from fusewire.messages import KINDS, Hypothesis
from fusewire.topics import DIRECTORY, check_free

MAX_TOPICS = 256
RECONNECT_GRACE_S = 120.0  # how long history is kept for a network client that has disconnected


@dataclass(frozen=True)
class Advertisement:
    """What a publisher has declared about one topic."""

    kind: str
    link: str = ""
    liveness: Address | None = None  # gone once the publisher exits; None for requests
    relayed: bool = False


class Registry:
    def __init__(self) -> None:
        self._advertisements: dict[str, Advertisement] = {}
        self._ended: set[str] = set()
        self._subscriptions: defaultdict[Hashable, set[str]] = defaultdict(set)  # by listener
        self._direct_readers: Counter[str] = Counter()
        self._keep_history_until_s: dict[str, float] = {}

    def advertise(
        self,
        kinds: Mapping[str, str],
        link: str,
        liveness: Address | None,
        *,
        relayed: bool = False,
    ) -> None:
        """Registers a publisher for all topics in `kinds`, or for none if it raises WireError.

        Each topic has one publisher. A direct publisher replaces one that publishes by request,
        which could otherwise block a restarted part permanently.
        """
        advertised = dict(self._advertisements)
        for topic, kind in kinds.items():
            if kind not in KINDS:
                raise WireError(f"{kind!r:.40} is not a kind of message")
            advertisement = Advertisement(kind, link, liveness, relayed)
            if advertised.get(topic) != advertisement:
                held = (t for t, o in advertised.items() if o.liveness or (o.link and not liveness))
                check_free(topic, [DIRECTORY, *held])
                advertised[topic] = advertisement
            if len(advertised) > MAX_TOPICS:
                raise WireError(f"a node has at most {MAX_TOPICS} topics")
        self._advertisements = advertised
        self._ended -= kinds.keys()

    def remove_exited_publishers(self) -> None:
        for topic, advertisement in list(self._advertisements.items()):
            if advertisement.liveness and advertisement.liveness.is_gone():
                del self._advertisements[topic]

    def end(self, kinds: Mapping[str, str]) -> None:
        self._advertisements.update({topic: Advertisement(kind) for topic, kind in kinds.items()})
        self._ended.update(kinds)

    def set_subscription(self, listener: Hashable, prefix: str, *, is_held: bool) -> None:
        """Records whether any client subscribes to `prefix`. Repeats are not counted."""
        if is_held != (prefix in self._subscriptions[listener]):
            self._subscriptions[listener] ^= {prefix}
            if prefix.startswith(DIRECT_MARK):
                topic = prefix.removeprefix(DIRECT_MARK).partition(" ")[0]
                self._direct_readers += Counter({topic: 1 if is_held else -1})

    def keep_history_for(self, listener: Hashable, now_s: float) -> None:
        """Keeps the history of the listener's topics for `RECONNECT_GRACE_S` from now."""
        for topic, advertisement in self._advertisements.items():
            if has_history(topic, advertisement.kind) and _matches(
                self._subscriptions[listener], topic
            ):
                self._keep_history_until_s[topic] = now_s + RECONNECT_GRACE_S
        self._keep_history_until_s = {
            t: s for t, s in self._keep_history_until_s.items() if s > now_s
        }

    def to_read(self) -> set[str]:
        """Returns the topics that the gateway must read, to forward them or keep their history."""
        return {
            topic
            for topic, advertisement in self._advertisements.items()
            if self._is_subscribed(topic)
            or topic in self._keep_history_until_s
            or (advertisement.kind == Hypothesis.kind and self._is_published(topic))
        }

    def reader_count(self, topic: str) -> int:
        """Returns how many direct links the publisher should expect, with the gateway's."""
        return self._direct_readers[topic] + (topic in self.to_read())

    def listings(self, linked: Collection[str]) -> dict[str, Listing]:
        return {
            topic: Listing(
                advertisement.kind,
                advertisement.link,
                subscribers=self._direct_readers[topic] + self._is_subscribed(topic),
                forwarded=topic in linked and self._is_subscribed(topic),
                ended=topic in self._ended,
                relayed=advertisement.relayed,
            )
            for topic, advertisement in self._advertisements.items()
        }

    def _is_published(self, topic: str) -> bool:
        """A relayed topic is published only while it has a direct subscriber."""
        return not self._advertisements[topic].relayed or self._direct_readers[topic] > 0

    def _is_subscribed(self, topic: str) -> bool:
        return any(_matches(prefixes, topic) for prefixes in self._subscriptions.values())


def _matches(prefixes: Collection[str], topic: str) -> bool:
    starts = (topic[:length] for length in range(len(topic) + 1))
    return any(start in prefixes and UNDECIDED_MARK + start not in prefixes for start in starts)
