import pytest
import zmq

import fusewire


@pytest.fixture(autouse=True)
def wait_for_slow_peers(monkeypatch):
    """On a loaded machine, a peer can need longer than a publisher normally waits for it."""
    monkeypatch.setattr("fusewire.publisher._SUBSCRIBER_TIMEOUT_S", 10.0)
    monkeypatch.setattr("fusewire.control._TIMEOUT_MS", 20_000)


@pytest.fixture
def gateway():
    with fusewire.Gateway("tcp://127.0.0.1:0") as running:
        yield running


@pytest.fixture
def endpoint(gateway):
    return gateway.endpoint


@pytest.fixture
def context():
    """For plain ZeroMQ sockets, as a client in another language would have."""
    made = zmq.Context()
    made.rcvtimeo = 60_000
    yield made
    made.destroy(linger=0)
