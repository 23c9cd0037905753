import numpy as np
import pytest

from fusewire import WireError
from fusewire.ros.sound import Blocks, SoundFormat

MS = 10**6


def play(format, pieces, times_ms):
    blocks = Blocks("mic/audio", format)
    return [
        block
        for piece, time_ms in zip(pieces, times_ms, strict=True)
        for block in blocks.add({"data": memoryview(piece)}, round(time_ms * MS))
    ]


def test_messages_may_be_long_and_end_in_the_middle_of_a_sample():
    samples = np.arange(4000).reshape(-1, 2)
    data = samples.astype(">i2").tobytes()
    blocks = play(SoundFormat(8000, 2, "S16BE"), [data[:4003], data[4003:]], [125, 250])
    np.testing.assert_array_equal(np.vstack([block.data for block in blocks]), samples)
    assert max(len(block.data) for block in blocks) <= 320
    assert blocks[0].stamp_ns == 0


def test_bursts_are_timed_by_the_count_and_a_loss_is_marked():
    blocks = play(SoundFormat(8000, 1), [bytes(160)] * 6, [10, 49, 49, 49, 1010, 1020])
    stamps_ms = [block.stamp_ns / MS for block in blocks]
    assert stamps_ms == pytest.approx([0, 10, 20, 30, 1000, 1010], abs=0.05)
    assert ["gap" in block.meta for block in blocks] == [False] * 4 + [True, False]


def test_a_drifting_sound_card_is_followed_without_gaps():
    times_ms = (1 + np.arange(20_000)) * 40 * 1.0005
    blocks = play(SoundFormat(8000, 1), [bytes(640)] * len(times_ms), times_ms)
    assert blocks[-1].stamp_ns / MS == pytest.approx(times_ms[-1] - 40, abs=1)
    assert not any(block.meta for block in blocks)


@pytest.mark.parametrize(
    "format", [None, SoundFormat(0, 1), SoundFormat(8000, 0), SoundFormat(8000, 1, "ulaw")]
)
def test_an_unusable_format_is_refused(format):
    with pytest.raises(WireError):
        play(format, [bytes(8)], [0])
