import threading
from types import SimpleNamespace

from fusenode import Clock
from fusenode.capture.network import connection
from fusenode.capture.network.failures import Down


def test_neither_a_slow_start_nor_the_end_of_a_long_session_is_a_hang(monkeypatch):
    now = SimpleNamespace(s=0.0)
    monkeypatch.setattr(connection, "time", SimpleNamespace(monotonic=lambda: now.s))
    stream, stop = connection.Connection("rtsp://camera.invalid", "video", "a"), threading.Event()
    now.s += 600
    assert not stream.is_hung

    def an_hour_of_pictures(_clock):
        now.s += 3600
        stop.set()
        raise Down("cut")

    feed = SimpleNamespace(arrivals=an_hour_of_pictures, close=lambda: None)
    monkeypatch.setattr(stream, "_open", lambda: feed)
    stream.run(Clock(), lambda *_: None, stop)
    assert not stream.is_hung
    now.s += 600
    assert stream.is_hung
