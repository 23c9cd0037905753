"""The gateway's books: who publishes and who wants each topic. No socket, thread or clock."""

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
RETURN_S = 120.0  # for how long sound is kept for a client that the network may have cut off


@dataclass(frozen=True)
class Offer:
    kind: str
    link: str = ""
    beacon: Address | None = None  # None if it publishes by request
    relayed: bool = False


class Registry:
    def __init__(self) -> None:
        self._offers: dict[str, Offer] = {}
        self._ended: set[str] = set()
        self._subscriptions: defaultdict[Hashable, set[str]] = defaultdict(set)  # by door
        self._direct_readers: Counter[str] = Counter()
        self._awaited_until_s: dict[str, float] = {}

    def advertise(
        self, kinds: Mapping[str, str], link: str, beacon: Address | None, *, relayed: bool = False
    ) -> None:
        """All of `kinds`, or none. Each topic has one publisher.

        One that publishes by request gives way, or it could keep a restarted part out for good.
        """
        offers = dict(self._offers)
        for topic, kind in kinds.items():
            if kind not in KINDS:
                raise WireError(f"{kind!r:.40} is no kind of message")
            offer = Offer(kind, link, beacon, relayed)
            if offers.get(topic) != offer:
                held = (t for t, o in offers.items() if o.beacon or (o.link and not beacon))
                check_free(topic, [DIRECTORY, *held])
                offers[topic] = offer
            if len(offers) > MAX_TOPICS:
                raise WireError(f"a node has at most {MAX_TOPICS} topics")
        self._offers = offers
        self._ended -= kinds.keys()

    def forget_departed(self) -> None:
        for topic, offer in list(self._offers.items()):
            if offer.beacon and offer.beacon.is_gone():
                del self._offers[topic]

    def end(self, kinds: Mapping[str, str]) -> None:
        self._offers.update({topic: Offer(kind) for topic, kind in kinds.items()})
        self._ended.update(kinds)

    def note_subscription(self, door: Hashable, prefix: str, *, is_held: bool) -> None:
        """Whether any client of `door` holds it. A count would go wrong if one subscribed twice."""
        if is_held != (prefix in self._subscriptions[door]):
            self._subscriptions[door] ^= {prefix}
            if prefix.startswith(DIRECT_MARK):
                topic = prefix.removeprefix(DIRECT_MARK).partition(" ")[0]
                self._direct_readers += Counter({topic: 1 if is_held else -1})

    def await_return(self, door: Hashable, now_s: float) -> None:
        """Call it often. The topics of `door`'s clients keep their history if those vanish."""
        for topic, offer in self._offers.items():
            if has_history(topic, offer.kind) and _matches(self._subscriptions[door], topic):
                self._awaited_until_s[topic] = now_s + RETURN_S
        self._awaited_until_s = {t: s for t, s in self._awaited_until_s.items() if s > now_s}

    def to_read(self) -> set[str]:
        """The topics that the gateway needs: to forward them, or to keep their history."""
        return {
            topic
            for topic, offer in self._offers.items()
            if self._is_subscribed(topic)
            or topic in self._awaited_until_s
            or (offer.kind == Hypothesis.kind and self._flows(topic))
        }

    def reader_count(self, topic: str) -> int:
        """The direct links that the publisher of `topic` should expect, the gateway's included."""
        return self._direct_readers[topic] + (topic in self.to_read())

    def listings(self, linked: Collection[str]) -> dict[str, Listing]:
        return {
            topic: Listing(
                offer.kind,
                offer.link,
                subscribers=self._direct_readers[topic] + self._is_subscribed(topic),
                forwarded=topic in linked and self._is_subscribed(topic),
                ended=topic in self._ended,
                relayed=offer.relayed,
            )
            for topic, offer in self._offers.items()
        }

    def _flows(self, topic: str) -> bool:
        """A copy is made only for a subscriber."""
        return not self._offers[topic].relayed or self._direct_readers[topic] > 0

    def _is_subscribed(self, topic: str) -> bool:
        return any(_matches(prefixes, topic) for prefixes in self._subscriptions.values())


def _matches(prefixes: Collection[str], topic: str) -> bool:
    starts = (topic[:length] for length in range(len(topic) + 1))
    return any(start in prefixes and UNDECIDED_MARK + start not in prefixes for start in starts)
