import tracemalloc

import cv2
import numpy as np
import pytest
import soxr

from fusenode import InputError, SpeechModel, SpeechRecognizer
from fusenode.recognizers.media import read_sound
from fusenode.recognizers.speech.evaluation import WordErrorCounts
from fusenode.recognizers.speech.labels import read_word_times
from testbed.needs import shared_data
from tests.speech import grid
from tests.speech.grid import RATE_HZ, commands, film, in_babble, recognise, room_tone

pytestmark = pytest.mark.slow


@pytest.fixture
def recognizer():
    return SpeechRecognizer(grid.model())


@pytest.fixture
def clip():
    return grid.clips("dev", 3)[2]


def wer_percent(streams, snr_db=None, edit=list):
    recognizer, tally = SpeechRecognizer(grid.model(), streams), WordErrorCounts()
    for clip in grid.clips("dev", 3):
        samples = clip.samples if snr_db is None else in_babble(clip, snr_db)
        heard = commands(recognise(recognizer, samples, edit(film(clip))))
        tally.add(clip.transcript, " ".join(heard).split())
    return tally.wer_percent


def test_clean_speech_is_understood():
    assert wer_percent("fused") < 8


def test_in_noise_the_two_streams_beat_either():
    assert wer_percent("fused", 0) < min(wer_percent("audio", 0), wer_percent("video"), 25)


@pytest.mark.parametrize(("rate_hz", "chunk"), [(16_000, 7), (16_000, 320), (44_100, 1021)])
def test_chunk_sizes_change_nothing(recognizer, clip, rate_hz, chunk):
    samples = soxr.resample(in_babble(clip, 6), RATE_HZ, rate_hz)
    whole = recognise(recognizer, samples, film(clip), rate_hz=rate_hz)
    assert commands(whole)
    assert recognise(SpeechRecognizer(grid.model()), samples, film(clip), chunk, rate_hz) == whole


def test_any_rate_channel_count_and_gain_will_do(recognizer, clip):
    faint = 1000 * soxr.resample(clip.samples, RATE_HZ, 48_000)
    stereo = np.column_stack([faint, faint / 2]).astype(np.int16)
    assert commands(recognise(recognizer, stereo, rate_hz=48_000)) == [clip.transcript]


def test_words_come_while_they_are_spoken_and_stable_ones_stay(recognizer, clip):
    *partials, final = recognise(recognizer, clip.samples, film(clip))
    assert [each.revision for each in (*partials, final)] == list(range(len(partials) + 1))
    assert {len(each.words) for each in partials} == set(range(1, 7))
    assert any(each.words[0].stable and not each.words[-1].stable for each in partials)
    for each in partials:
        stable = [word.word for word in each.words if word.stable]
        assert stable == final.text.split()[: len(stable)]


def test_the_final_has_word_times_and_alternatives(recognizer, clip):
    folder = shared_data("av-speech/grid-s1")
    starts_s = [start_s for start_s, _ in read_word_times(folder)[folder / clip.name]]
    final = recognise(recognizer, clip.samples, film(clip))[-1]
    assert [word.start_ns / 1e9 for word in final.words] == pytest.approx(starts_s, abs=0.15)
    texts = [final.text, *(each.text for each in final.alternatives)]
    assert len(set(texts)) == len(texts) > 1
    assert all(grid.model().grammar.accepts(text.split()) for text in texts)
    assert 0.5 < final.confidence + sum(each.confidence for each in final.alternatives) < 1.01


def test_an_endless_stream_is_cut_into_commands(recognizer):
    said = grid.clips("dev", 3)[:4]
    pieces = [np.concatenate([clip.samples, room_tone(clip, 2)]) for clip in said]
    finals = [each for each in recognizer.hear(np.concatenate(pieces), RATE_HZ) if each.is_command]
    assert [each.text.split()[-2:] for each in finals] == [c.transcript.split()[-2:] for c in said]
    assert len({each.id for each in finals}) == 4


def test_noise_shifts_the_weight_to_the_lips(recognizer, clip):
    clean, noisy = (
        recognise(recognizer, samples, film(clip))[-1].audio_weight
        for samples in (clip.samples, in_babble(clip, 0))
    )
    assert noisy < 0.5 < clean < 1


@pytest.mark.parametrize("view", ["still face", "no face", "dead camera"])
def test_useless_pictures_leave_the_audio_alone(recognizer, clip, view):
    first = film(clip)[0][1]
    pictures = {
        "still face": [(ns, first) for ns, _ in film(clip)],
        "no face": [(ns, first // 255) for ns, _ in film(clip)],
        "dead camera": film(clip)[:3],
    }[view]
    final = recognise(recognizer, in_babble(clip, 12), pictures, 320)[-1]
    assert final.is_command
    assert final.audio_weight == 1
    assert final.words == recognise(recognizer, in_babble(clip, 12))[-1].words


def covered_midway(pictures):
    hand = (160, 225), (60, 32), 0, 0, 360, (120, 150, 200), -1
    return pictures[:35] + [(ns, cv2.ellipse(each.copy(), *hand)) for ns, each in pictures[35:]]


def frozen_then_lost(pictures):
    return pictures[:30] + [(ns, pictures[30][1]) for ns, _ in pictures[30:50]]


def test_a_mouth_covered_in_mid_command_is_no_worse_than_no_camera():
    assert wer_percent("fused", 0, covered_midway) <= wer_percent("audio", 0)


def test_lips_that_mislead_and_are_then_lost_give_way_to_the_audio(recognizer):
    for clip in grid.clips("dev", 3):
        if commands(recognise(recognizer, samples := in_babble(clip, 6))):
            assert commands(recognise(recognizer, samples, frozen_then_lost(film(clip))))


def test_silence_noise_and_other_speech_give_no_command(recognizer, clip):
    digits = sorted(shared_data("av-speech/fsdd/clips").glob("*_jackson_7.flac"))
    talk = np.concatenate([read_sound(path, 60).samples for path in digits])
    babble = read_sound(shared_data("av-speech/noise/coffee-shop.flac"), 60).samples
    for samples in (np.zeros(RATE_HZ), babble, soxr.resample(talk, 8000, RATE_HZ)):
        assert not commands(recognise(recognizer, samples))


def test_mouthing_in_a_quiet_room_gives_no_command(recognizer, clip):
    assert not commands(recognise(recognizer, room_tone(clip, 3), film(clip)))


def test_a_half_finished_command_is_withdrawn_and_the_next_one_heard(recognizer, clip):
    whole = recognise(recognizer, clip.samples)[-1]
    half = clip.samples[: whole.words[3].end_ns * RATE_HZ // 10**9]
    samples = np.concatenate([half, room_tone(clip, 1), clip.samples])
    withdrawal, command = (each for each in recognise(recognizer, samples) if each.final)
    assert (withdrawal.text, withdrawal.confidence, withdrawal.alternatives) == ("", 0, ())
    assert withdrawal.to_dict()["withdrawn"]
    assert command.text == clip.transcript


def test_lost_sound_withdraws_the_command(recognizer, clip):
    middle = recognise(recognizer, clip.samples)[-1].words[4].start_ns * RATE_HZ // 10**9
    assert recognizer.hear(clip.samples[:middle], RATE_HZ)[-1].words
    after = recognizer.hear(clip.samples[middle:], RATE_HZ, gap=True) + recognizer.finish()
    assert any(each.final for each in after)
    assert not commands(after)


def test_times_follow_the_stamps(recognizer, clip):
    start_ns, expected = 1_800_000_000 * 10**9, recognise(recognizer, clip.samples, film(clip))[-1]
    for stamp_ns, picture in film(clip):
        recognizer.see(picture, start_ns + stamp_ns)
    final = (recognizer.hear(clip.samples, RATE_HZ, start_ns) + recognizer.finish())[-1]
    assert (final.start_ns - start_ns, final.confidence) == (expected.start_ns, expected.confidence)


def test_memory_stays_bounded(recognizer, clip):
    sound, sizes = in_babble(clip, 6)[: 3 * RATE_HZ], []
    tracemalloc.start()
    for lap in range(24):
        for stamp_ns, picture in film(clip)[::3]:
            recognizer.see(picture, stamp_ns + lap * 3 * 10**9)
        recognizer.hear(sound, RATE_HZ)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert min(sizes[-4:]) < min(sizes[11:15]) + 50_000


def test_a_saved_model_gives_the_same_results(recognizer, clip, tmp_path):
    grid.model().save(tmp_path)
    loaded = SpeechRecognizer(SpeechModel.load(tmp_path))
    before, after = (recognise(each, clip.samples, film(clip)) for each in (recognizer, loaded))
    assert before == after


@pytest.mark.parametrize(
    ("samples", "rate_hz"),
    [(np.zeros((2, 999)), 16_000), (np.full(9, np.nan), 16_000), (np.zeros(9), 16), (["a"], 8000)],
)
def test_unusable_sound_is_refused(recognizer, samples, rate_hz):
    with pytest.raises(InputError):
        recognizer.hear(samples, rate_hz)


def test_an_unusable_picture_is_refused(recognizer):
    with pytest.raises(InputError, match="uint8"):
        recognizer.see(np.zeros((9, 9)), 0)


def test_mouthing_in_loud_noise_gives_no_command(recognizer):
    for clip in grid.clips("dev", 3)[:6]:
        noise = grid.in_babble(clip, 0) - clip.samples
        assert not commands(recognise(recognizer, noise, grid.film(clip)))


def test_lips_that_say_a_similar_command_do_not_replace_the_one_that_is_heard():
    said = {clip.transcript: clip for clip in grid.clips("dev")}
    samples = grid.in_babble(said["set white in o one soon"], 3)
    other_lips = grid.film(said["set white in b five again"])
    alone = commands(recognise(SpeechRecognizer(grid.model()), samples))
    assert commands(recognise(SpeechRecognizer(grid.model()), samples, other_lips)) == alone


def test_a_picture_that_freezes_is_no_worse_than_no_camera():
    def freezing(pictures):
        return [(ns, pictures[min(n, 30)][1]) for n, (ns, _) in enumerate(pictures)]

    assert wer_percent("fused", 0, freezing) <= wer_percent("audio", 0)


@pytest.mark.parametrize("offset_ms", [-280, 0, 200])
@pytest.mark.parametrize("has_lips", [True, False])
def test_an_offset_between_picture_and_sound_is_found(has_lips, offset_ms):
    recognizer = SpeechRecognizer(grid.model() if has_lips else grid.built(), learn=True)
    for clip in grid.clips("dev", 3)[:6]:
        late = [(ns + offset_ms * 10**6, picture) for ns, picture in grid.film(clip)]
        recognise(recognizer, clip.samples, late, chunk=1600)
    assert recognizer.picture_offset_ns / 10**6 == pytest.approx(offset_ms, abs=40)
