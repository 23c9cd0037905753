"""What must reach another host unchanged: recorded pictures, and final hypotheses."""

import itertools
from pathlib import Path

import numpy as np
import pytest

from fusenode.recording.reader import own_recording
from testbed.cable import Cable
from testbed.harness import START_S, eventually, write_images

pytestmark = pytest.mark.slow

# While the file "speak" exists it sends five finals, and then deletes the file.
SPEAKER = """
import itertools, pathlib, time, fusenode, fusewire
class Speaker(fusenode.Source):
    outputs = {"said/hypothesis": fusewire.Hypothesis}
    def read(self, clock):
        ids, cue = itertools.count(), pathlib.Path(__file__).with_name("speak")
        while not time.sleep(0.05):
            is_final, now_ns = cue.exists(), clock.now_ns()
            for number in itertools.islice(ids, 5) if is_final else [-1]:
                data = {"id": number, "revision": 0, "final": is_final, "confidence": 1}
                data |= {"start_ns": now_ns, "end_ns": now_ns}
                yield fusewire.Hypothesis("said/hypothesis", data, now_ns)
            if is_final:
                cue.unlink()
"""


def is_connected(node):
    """Whether the node's host has an established TCP connection other than on loopback."""
    rows = [line.split() for line in Path(f"/proc/{node.pid}/net/tcp").read_text().splitlines()]
    return any(row[3] == "01" and not row[2].startswith("0100007F") for row in rows[1:])


def test_a_recorder_on_another_host_gets_exact_pictures_by_default(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)  # JPEG would alter it
    write_images(tmp_path, {"noise.png": noise})
    with Cable(tmp_path) as cable:
        (launch := tmp_path / "site.toml").write_text(
            "loop = true\ncamera.source = 'noise.png'\nrecord.path = 'a.mcap'\n"
            + cable.hosts_table(["camera"])
        )
        cable.mast.node("run", launch)
        desk = cable.desk.node("run", launch)
        with cable.desk.echo("fused/image") as fused:
            eventually((tmp_path / "a.mcap").exists, START_S)
            assert len(list(itertools.islice(fused, 30))) == 30
        desk.terminate()
        desk.finish()
    pictures = list(own_recording(tmp_path / "a.mcap").messages(["camera/image"]))
    assert pictures
    assert all(np.array_equal(picture.data, noise) for picture in pictures)


def test_finals_sent_during_a_partition_arrive_afterwards(tmp_path):
    def speak():
        (tmp_path / "speak").touch()
        eventually(lambda: not (tmp_path / "speak").exists(), START_S)

    (tmp_path / "speaker.py").write_text(SPEAKER)
    with Cable(tmp_path) as cable:
        (launch := tmp_path / "site.toml").write_text(
            "sources.speaker.use = 'speaker:Speaker'\n" + cable.hosts_table(["speaker"])
        )
        cable.mast.node("run", launch)
        desk = cable.desk.node("run", launch)
        with cable.desk.echo("said/hypothesis") as said:
            next(said)
            assert is_connected(desk)
            cable.loss = 1
            # Once the desk has given the old connection up, TCP cannot deliver the finals.
            eventually(lambda: not is_connected(desk), START_S)
            speak()
            cable.loss = 0
            speak()
            finals = (each["data"]["id"] for each in said if each["data"]["final"])
            assert list(itertools.takewhile(lambda number: number < 9, finals)) == list(range(9))
