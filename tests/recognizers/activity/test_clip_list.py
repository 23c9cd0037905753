import math

import pytest

from fusenode import InputError
from fusenode.recognizers.activity.clip_list import list_clips
from fusenode.recognizers.activity.data import embed_clips
from tests.activity.scenes import backbones, write_clip


def listed(folder, *rows):
    (folder / "day.mkv").touch()
    (folder / "labels.csv").write_text("\n".join(["file,label,start_s,end_s", *rows]))
    return list_clips(folder)


def test_a_row_without_times_labels_the_rest_and_a_short_event_is_widened(tmp_path):
    rows = "day.mkv,_background,,", "day.mkv,fall,10,11", "day.mkv,walk,12,20", "day.mkv,sit,30,35"
    clips = listed(tmp_path, *rows)
    assert sorted((each.start_s, each.end_s, each.label) for each in clips) == [
        (0, 10, "_background"),
        (9.5, 11.5, "fall"),
        (12, 20, "walk"),
        (20, 30, "_background"),
        (30, 35, "sit"),
        (35, math.inf, "_background"),
    ]
    assert len({each.group for each in clips}) == len(clips)


def test_a_listed_file_does_not_take_its_folders_label(tmp_path, caplog):
    for name in ("fall/a_g01.mp4", "fall/b_g02.mp4", "long/c_g01.mp4"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    clips = listed(tmp_path, "fall/b_g02.mp4,trip,1,4", "long/c_g01.mp4,walk,0,9")
    assert [each[1:3] for each in clips] == [("fall", "g01"), ("trip", "g02"), ("walk", "g01")]
    assert not caplog.messages


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("night.mkv,fall,1,2", "no file"),
        ("day.mkv,,1,2", "no label"),
        ("day.mkv,walk,,", "second row without times"),
        *(
            (f"day.mkv,fall,{times}", "no usable times")
            for times in ("2,1", "1,", "0:10,0:20", "nan,3")
        ),
    ],
)
def test_a_wrong_row_is_named(tmp_path, row, reason):
    with pytest.raises(InputError, match=f"line 3.*{reason}"):
        listed(tmp_path, "day.mkv,sit,,", row)


def test_each_part_gets_its_own_observations(tmp_path, caplog):
    write_clip(tmp_path / "day.mkv", "cooking", 0, 6)
    files = listed(tmp_path, "day.mkv,a,0,3", "day.mkv,b,3,6", "day.mkv,c,60,70", "day.mkv,d,,")
    clips = embed_clips([file for file in files if file.start_s != 6], backbones())
    stamps_s = {c.label: [o.stamp_ns / 1e9 for o in c.observations["video"]] for c in clips}
    assert {label: (s[0], s[-1]) for label, s in stamps_s.items()} == {"a": (0, 2.9), "b": (3, 5.9)}
    assert ["'c' at 60 s" in message for message in caplog.messages] == [True]
