"""Reads and writes in background threads, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")

_BATCH = 8  # items each time that a thread wakes up


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Yields the items, while a thread reads the next ones."""

    def read() -> list[Item]:
        return list(islice(items, _BATCH))

    with ThreadPoolExecutor(1) as reader:
        batches = deque(reader.submit(read) for _ in range(2))
        while batch := batches.popleft().result():
            batches.append(reader.submit(read))
            yield from batch


@contextmanager
def writing_behind(write: Callable[[Item], object]) -> Iterator[Callable[[Item], None]]:
    """Gives a function that queues an item for `write` in a thread, and raises its errors."""
    pending: deque[Future[object]] = deque()

    def hand_over(item: Item) -> None:
        pending.append(writer.submit(write, item))
        if len(pending) > _BATCH:
            pending.popleft().result()

    with ThreadPoolExecutor(1) as writer:
        yield hand_over
    for written in pending:
        written.result()
