from threading import Event

from fusenode.core.state_saver import StateSaver


def test_it_writes_once_a_period_and_at_the_end():
    saver, written = StateSaver("place", period_ns=10), []
    for now_ns in range(25):
        saver.save_if_due(lambda now_ns=now_ns: written.append(now_ns), now_ns)
        while saver.is_writing:
            pass
    saver.finish(lambda: saver.save_if_due(lambda: written.append("last"), 25))
    assert written == [0, 10, 20, "last"]


def test_a_slow_disk_delays_nothing_and_gets_one_writer():
    saver, release, written = StateSaver("place", period_ns=1), Event(), []
    saver.save_if_due(release.wait, 0)
    saver.save_if_due(lambda: written.append("second"), 100)
    release.set()
    saver.finish(lambda: None)
    assert not written


def test_repeated_failures_give_one_warning(tmp_path, caplog):
    saver = StateSaver("place", period_ns=1)
    for _ in range(3):
        saver.finish(lambda: saver.save_if_due((tmp_path / "no" / "folder").touch, 0))
    assert caplog.text.count("cannot keep what was learned in place") == 1
