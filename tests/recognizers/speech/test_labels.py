import pytest

from fusenode import InputError
from fusenode.recognizers.speech.labels import read_labels, read_test_labels, read_word_times

CLEAN = "file\ttranscript\tsplit\nclips/a.wav\tgo left\ttrain\nclips/b.wav\tstop\ttest\n"


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\t", "; ").encode("utf-8-sig"),
        CLEAN.replace("\t", ",").replace("go left", '"go left"').encode(),
        f"Robot commands\n\n{CLEAN}\t\t\n".encode(),
        CLEAN.replace("file", "File ").replace("train", "Train.").replace("/", "\\").encode(),
    ],
)
def test_labels_are_read_however_they_were_saved(tmp_path, data):
    (tmp_path / "labels.tsv").write_bytes(data)
    (label,) = read_labels(tmp_path, "train")
    assert (label.path, label.transcript) == (tmp_path / "clips" / "a.wav", "go left")


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("a.wav\tgo\n", "no header"),
        ("file\ttranscript\n", "no clip"),
        ("file,transcript\na.wav,go, then stop\n", "line 2"),
        (CLEAN.replace("go left", '"go\nleft"'), "line 2"),
        (CLEAN.replace("train", "dev"), "it has dev, test"),
        ("file\ttranscript\na.wav\tarrêt\n", "UTF-8"),
    ],
)
def test_a_fault_is_named(tmp_path, text, fault):
    (tmp_path / "labels.tsv").write_text(text, "cp1252")
    with pytest.raises(InputError, match=fault):
        read_labels(tmp_path, "train")


def test_word_times_are_optional_and_leave_out_pauses(tmp_path):
    assert read_word_times(tmp_path) == {}
    (tmp_path / "alignments.tsv").write_text("file;start_s;end_s;word\na;0;0,5;<SIL>\na;0,5;1;go\n")
    assert read_word_times(tmp_path) == {tmp_path / "a": [(0.5, 1)]}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.tsv", "file\tintent\tslots\na.wav\tgo\tway=left; bay=3\nb.wav\t\t\n"),
        (
            "labels.json",
            '{"a.wav": {"intent": "go", "slots": {"way": "left", "bay": 3}},'
            ' "b.wav": {"intent": null}}',
        ),
    ],
)
def test_intents_and_slots_are_read(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert [label[2:] for label in read_test_labels(tmp_path)] == [
        (None, "go", {"way": "left", "bay": "3"}),
        (None, "", {}),
    ]


@pytest.mark.parametrize("text", ["[]", "{", '{"a": 1}', '{"a": {"intent": "go", "slots": [1]}}'])
def test_a_fault_in_json_is_named(tmp_path, text):
    (tmp_path / "labels.json").write_text(text)
    with pytest.raises(InputError, match=r"labels\.json"):
        read_test_labels(tmp_path)
