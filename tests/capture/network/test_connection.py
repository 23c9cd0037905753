import threading
from types import SimpleNamespace

from fusenode import Clock
from fusenode.capture.network import connection
from fusenode.media.stream_errors import StreamDown
from testbed.network_cameras import MockRtspCamera, url_of


def test_neither_a_slow_start_nor_the_end_of_a_long_session_is_a_hang(monkeypatch):
    now = SimpleNamespace(s=0.0)
    monkeypatch.setattr(connection, "time", SimpleNamespace(monotonic=lambda: now.s))
    stream, stop = (
        connection.StreamConnection("rtsp://camera.invalid", "video", "a"),
        threading.Event(),
    )
    now.s += 600
    assert not stream.is_hung

    def an_hour_of_pictures(_clock):
        now.s += 3600
        stop.set()
        raise StreamDown("cut")

    feed = SimpleNamespace(read=an_hour_of_pictures, close=lambda: None)
    monkeypatch.setattr(stream, "_open", lambda: feed)
    stream.run(Clock(), lambda *_: None, stop)
    assert not stream.is_hung
    now.s += 600
    assert stream.is_hung


def test_a_bad_login_is_tried_ever_more_rarely_and_waiting_is_no_hang(monkeypatch):
    now, waits_s, stop = SimpleNamespace(s=0.0), [], threading.Event()
    monkeypatch.setattr(connection, "time", SimpleNamespace(monotonic=lambda: now.s))
    monkeypatch.setattr(connection, "SILENCE_S", 60)
    with MockRtspCamera(login="me:new") as camera:
        stream = connection.StreamConnection(url_of(camera.port, "visible", "me:old"), "video", "a")

        def wait(duration_s):
            waits_s.append(duration_s)
            now.s += duration_s
            assert not stream.is_hung
            if len(waits_s) == 4:
                stop.set()

        monkeypatch.setattr(stop, "wait", wait)
        stream.run(Clock(0, 0), print, stop)
    assert waits_s == [5, 60, 600, 600]
