import json
import os
import shutil
import time

import av
import cv2
import numpy as np
import pytest

from fusenode.events.archive import Archive
from fusenode.events.clips.clip_writer import unfinished_ids
from fusenode.events.clips.growing_video import complete
from fusenode.events.rules.alarm import ended, raised
from fusewire import Audio, Hypothesis, Image, State, topics
from testbed.harness import eventually
from tests.events.watching import at, part_of

RIG = "camera.source = 'sim'\nmic.source = 'sim'\n"
CLIPS = "clips = {folder = 'events', pre_roll_s = 2, post_roll_s = 1}"
EVIDENCE = [{"condition": "object", "label": "person", "box": [8, 8, 9, 9], "size": [64, 48]}]


def alarm_at(start_s, rule="intruder"):
    return raised(rule, None, at(start_s), at(start_s + 1), EVIDENCE)


def play(worker, start_s, end_s, picture=lambda time_s: np.full((49, 65), time_s * 20, np.uint8)):
    """30 pictures a second, whose brightness is their time, and a beep from 5 s to 5.2 s."""
    for number in range(start_s * 30, end_s * 30):
        time_s = number / 30
        if picture:
            worker.update(Image(topics.FUSED, picture(time_s), at(time_s)), at(time_s))
        if number % 3 == 0 and topics.MIC in worker.inputs:
            samples = np.sin(np.arange(1600) * np.pi / 8) * 9000 * (150 <= number < 156)
            audio = Audio(topics.MIC, samples.astype(np.int16)[:, None], at(time_s), 16000)
            worker.update(audio, at(time_s))
        worker.poll(at(time_s))


def tell(worker, alarm):
    worker.update(Hypothesis(topics.ALARM, alarm, alarm["end_ns"]), alarm["end_ns"])


def frames_of(path):
    with av.open(path) as video:
        return [(f.time, f.to_ndarray(format="gray").mean() / 20) for f in video.decode(video=0)]


def test_a_clip_has_its_pre_roll_its_sound_in_step_a_thumbnail_and_the_json(tmp_path):
    worker, archive = part_of(tmp_path, RIG + CLIPS, "clips"), Archive(tmp_path / "events")
    alarm = alarm_at(4, "../Hoftür")
    play(worker, 0, 6)
    tell(worker, alarm)
    play(worker, 6, 7)
    tell(worker, final := ended(alarm, "clear", at(7)))
    play(worker, 7, 10)
    eventually(lambda: worker.poll(at(10)) or worker.status()["saved"])
    (entry,) = archive.entries()
    record, video = archive.read(entry.id), archive.path(entry.id, ".mp4")
    assert (entry.rule, entry.start_ns) == ("../Hoftür", at(4))
    assert record == final | {"clip": record["clip"] | {"start_ns": at(2), "complete": True}}
    assert record["clip"]["duration_s"] == pytest.approx(6.1, abs=0.2)
    times_s, shown_s = np.transpose(frames_of(video))
    assert (len(times_s), shown_s[0]) == (91, pytest.approx(2, abs=0.1))
    with av.open(video) as container:
        assert container.streams.video[0].codec_context.pix_fmt == "yuv420p"
        loud = [f.time for f in container.decode(audio=0) if np.abs(f.to_ndarray()).max() > 0.1]
    assert np.interp(loud[0], times_s, shown_s) == pytest.approx(5, abs=0.12)
    assert np.median(cv2.imread(archive.path(entry.id, ".jpg"))) == pytest.approx(100, abs=3)
    assert [file.stat().st_mode & 0o077 for file in archive.folder.iterdir()] == [0] * 3


def test_a_stop_in_mid_alarm_keeps_the_clip(tmp_path):
    worker = part_of(tmp_path, RIG + CLIPS, "clips")
    play(worker, 0, 4)
    tell(worker, alarm := alarm_at(2))
    worker.finish()
    record = Archive(tmp_path / "events").read(alarm["id"])
    assert (record["ended"], record["clip"]["complete"]) == ("stopped", True)


def crash_in_mid_alarm(folder, alarm, kept_share=1):
    """Returns a copy of what is on the disk after about four seconds of video."""
    worker = part_of(folder, RIG + CLIPS, "clips")
    tell(worker, alarm)
    play(worker, 0, 6)
    growing = folder / "events" / f"{alarm['id']}.mp4"
    eventually(lambda: growing.exists() and growing.read_bytes().count(b"moof") > 8)
    crashed = Archive(shutil.copytree(growing.parent, folder / "crashed"))
    worker.finish()
    video = crashed.path(alarm["id"], ".mp4")
    size = len(b"moof".join(video.read_bytes().split(b"moof")[:9])) - 4  # eight whole fragments
    os.truncate(video, round(size * kept_share))
    return crashed


def report_open(worker, alarm, time_s):
    rules = {alarm["rule"]: {"zone": None, "alarms": [alarm["id"]]}}
    worker.update(State(topics.RULES, {"rules": rules, "zones": {}}, at(time_s)), at(time_s))


def test_after_a_crash_the_rest_of_the_alarm_joins_its_video(tmp_path):
    crashed = crash_in_mid_alarm(tmp_path, alarm := alarm_at(2))
    worker = part_of(tmp_path, RIG + CLIPS.replace("events", "crashed"), "clips")
    play(worker, 8, 9)
    report_open(worker, alarm, 9)
    play(worker, 9, 11)
    tell(worker, ended(alarm, "clear", at(10)))
    worker.finish()
    video = crashed.path(alarm["id"], ".mp4")
    times_s, shown_s = np.transpose(frames_of(video))
    assert (shown_s[0], shown_s[-45], shown_s[-1]) == pytest.approx((0, 8, 10.9), abs=0.15)
    assert 0 < np.diff(times_s).min() <= np.diff(times_s).max() < 0.6
    with av.open(video) as container:
        assert [*container.decode(audio=0)][-1].time == pytest.approx(times_s[-1], abs=0.2)
    assert crashed.read(alarm["id"])["clip"]["duration_s"] == pytest.approx(times_s[-1], abs=0.3)
    assert sorted(file.suffix for file in crashed.folder.iterdir()) == [".jpg", ".json", ".mp4"]


def test_a_video_that_is_cut_anywhere_keeps_its_whole_fragments(tmp_path):
    crashed = crash_in_mid_alarm(tmp_path, alarm := alarm_at(2))
    content, cut = crashed.path(alarm["id"], ".mp4").read_bytes(), tmp_path / "cut.mp4"
    for size in range(content.rindex(b"moof") - 8, len(content), 29):
        for unwritten in (b"", bytes(4096)):  # A loss of power may leave zeros.
            cut.write_bytes(content[:size] + unwritten)
            assert complete(cut, tmp_path / "no-rest.mp4") > 3


def test_an_alarm_that_started_while_the_part_was_down_is_filmed(tmp_path):
    worker, alarm = part_of(tmp_path, RIG + CLIPS, "clips"), alarm_at(0)
    for second in range(1, 3):
        report_open(worker, alarm, second)
        play(worker, second, second + 1)
    for second in range(3, 40):  # longer than the pictures that are kept in memory
        play(worker, second, second + 1, lambda _: np.zeros((48, 64), np.uint8))
    tell(worker, final := ended(alarm, "clear", at(39)))
    worker.finish()
    archive = Archive(tmp_path / "events")
    record = archive.read(alarm["id"])
    assert (record.pop("clip")["start_ns"], record) == (at(1), final)


@pytest.mark.parametrize("kept_share", [1, 0.8, 0.01])
def test_what_a_crash_leaves_plays_and_is_completed_at_the_next_start(tmp_path, kept_share):
    crashed = crash_in_mid_alarm(tmp_path, alarm := alarm_at(2), kept_share)
    video = crashed.path(alarm["id"], ".mp4")
    if kept_share == 1:
        assert frames_of(video)[-1][1] > 3

    worker = part_of(tmp_path, RIG + CLIPS.replace("events", "crashed"), "clips")
    for time_s in (20, 30):
        worker.update(State(topics.RULES, {"rules": {}, "zones": {}}, at(time_s)), at(time_s))
        worker.poll(at(time_s))
    eventually(lambda: not unfinished_ids(crashed.folder))
    record = crashed.read(alarm["id"])
    assert record["ended"] == "stopped"
    if kept_share > 0.5:
        assert (record["clip"]["complete"], frames_of(video)[-1][1] > 2) == (True, True)
    else:
        assert (record["clip"], video.exists()) == (None, False)


@pytest.mark.parametrize(("rig", "kinds"), [(RIG, ["audio"]), ("camera.source = 'sim'\n", [])])
def test_an_alarm_is_kept_even_if_the_camera_is_dead(tmp_path, rig, kinds):
    worker, archive = part_of(tmp_path, rig + CLIPS, "clips"), Archive(tmp_path / "events")
    play(worker, 0, 4, picture=None)
    tell(worker, alarm := ended(alarm_at(2), "clear"))
    eventually(lambda: worker.poll(at(20)) or worker.status()["saved"])
    video = archive.path(alarm["id"], ".mp4")
    assert ([s.type for s in av.open(video).streams] if video else []) == kinds
    assert bool(archive.read(alarm["id"])["clip"]) == bool(kinds)


def test_a_folder_that_fails_is_reported(tmp_path):
    worker = part_of(tmp_path, RIG + CLIPS, "clips")
    (tmp_path / "events").rmdir()
    (tmp_path / "events").touch()
    tell(worker, alarm_at(0))
    eventually(lambda: worker.poll(at(1)) or worker.fault == "cannot write")
    worker.finish()


@pytest.mark.slow
def test_ten_seconds_of_noise_stay_under_three_megabytes(tmp_path):
    worker = part_of(tmp_path, RIG + CLIPS, "clips")
    noise = np.random.default_rng(0).integers(60, 200, (800, 640, 3), np.uint8)
    tell(worker, alarm := alarm_at(0))
    play(worker, 0, 10, lambda time_s: np.roll(noise, round(time_s * 9973), 0)[:480])
    worker.finish()
    video = Archive(tmp_path / "events").path(alarm["id"], ".mp4")
    assert (av.open(video).streams.video[0].frames, video.stat().st_size < 3e6) == (150, True)


def test_pruning_deletes_the_oldest_alarms_and_nothing_else(tmp_path):
    archive, alarms = Archive(tmp_path), [alarm_at(second) for second in range(7)]
    ids = [alarm["id"] for alarm in alarms]
    for age_days, alarm in zip([50, 40, 4, 3, 2], alarms, strict=False):
        archive.write(alarm, None)
        archive.write_file(alarm["id"], ".mp4", bytes(100_000))
        os.utime(archive.path(alarm["id"], ".json"), (time.time() - age_days * 86_400,) * 2)
    others = [
        "holiday.mp4",
        f"{ids[0]}-keep.mp4",
        f"{ids[5]}.mp4",
        f"{ids[6]}.mp4",
        f"{ids[6]}.json",
    ]
    for name in others:
        (tmp_path / name).write_text(json.dumps(alarms[6]))
        os.utime(tmp_path / name, (0, 0))

    def left():
        return [each for each in ids[:5] if archive.path(each, ".mp4")]

    archive.prune(30 * 86_400, 1e9, keep=[ids[1]])
    assert left() == ids[1:5]
    archive.prune(1e9, 250_000)
    assert left() == ids[3:5]
    archive.prune(1e9, 1)
    assert left() == ids[4:5]
    assert all((tmp_path / name).exists() for name in others)
    assert archive.path(f"../{tmp_path.name}/{ids[4]}", ".mp4") is None
