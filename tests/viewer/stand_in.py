"""A stand-in for a node, which keeps publishing whatever a test gives it, with a real viewer."""

import contextlib
import threading

import fusewire
from testbed.browsers import url_of
from testbed.harness import Node


def health(**states):
    """Each part's state, or its state and status."""
    pairs = {name: (s, {}) if isinstance(s, str) else s for name, s in states.items()}
    parts = {
        name: {"state": state, "status": status, "topics": {}}
        for name, (state, status) in pairs.items()
    }
    return fusewire.Health("node/health", {"parts": parts}, 0)


class StandIn(contextlib.ExitStack):
    """`messages` are repeated. `once` maps further topics to their classes."""

    def __init__(self, messages, *options, once=None):
        super().__init__()
        self._repeated = {message.topic: message for message in messages}
        self.endpoint = self.enter_context(fusewire.Gateway("tcp://127.0.0.1:0")).endpoint
        kinds = {message.topic: type(message) for message in messages} | (once or {})
        self.publisher = self.enter_context(fusewire.Publisher(kinds, endpoint=self.endpoint))
        viewer = Node("view", "--port", 0, *options, endpoint=self.endpoint)
        self.url = url_of(self.enter_context(viewer))
        stop = threading.Event()
        thread = threading.Thread(target=self._keep_publishing, args=[stop])
        thread.start()
        self.callback(thread.join)
        self.callback(stop.set)

    def repeat(self, message):
        self._repeated = self._repeated | {message.topic: message}

    def silence(self, topic):
        self._repeated = {key: each for key, each in self._repeated.items() if key != topic}

    def subscribe(self, topic):
        return self.enter_context(fusewire.Subscriber(topic, endpoint=self.endpoint))

    def _keep_publishing(self, stop):
        while not stop.wait(0.2):
            for message in self._repeated.values():
                self.publisher.publish(message)
