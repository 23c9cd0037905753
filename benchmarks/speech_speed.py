"""CPU time beside pocketsphinx, and how soon words show. Sound comes in 20 ms blocks, as live."""

import time
from collections import defaultdict
from itertools import islice

import cv2
import numpy as np
from measure import DATA, print_row, timed
from speech_data import GRID, RATE_HZ, Pocketsphinx, arguments, clips

from fusenode import SpeechRecognizer
from fusenode.recognizers.media import read_pictures
from fusenode.recognizers.speech.labels import read_word_times

BLOCK = RATE_HZ // 50


def stream(recognizer, samples, film):
    """Each hypothesis, with how much had been heard when it came, in seconds."""
    came, waiting = [], film[::-1]
    for start in range(0, len(samples), BLOCK):
        heard_s = (start + BLOCK) / RATE_HZ
        while waiting and waiting[-1][0] < heard_s * 1e9:
            stamp_ns, picture = waiting.pop()
            recognizer.see(picture, stamp_ns)
        came += [(heard_s, h) for h in recognizer.hear(samples[start : start + BLOCK], RATE_HZ)]
    return came + [(heard_s, hypothesis) for hypothesis in recognizer.finish()]


def delays_ms(came, words, times_s):
    """From the corpus's word ends: until each word first shows in its place, and to the final."""
    shown = []
    for place, (word, (_, end_s)) in enumerate(zip(words, times_s, strict=True)):
        when_s = [
            s for s, each in came if [w.word for w in each.words[place : place + 1]] == [word]
        ]
        shown.append(1000 * (min(when_s, default=np.inf) - end_s))
    final_s = min((s for s, each in came if each.is_command), default=np.inf)
    return shown, 1000 * (final_s - times_s[-1][1])


def searching_ms_per_s(model, duration_s=30):
    """Of a 640x480 camera at 30 Hz that shows no face."""
    video = read_pictures(DATA / "visible-ir" / "m3svd-stairs" / "visible.mp4")
    film = [cv2.resize(picture, (640, 480)) for _, picture in islice(video, 100)]
    reader, start_s = model.mouth_reader(), time.process_time()
    for number in range(30 * duration_s):
        reader.read(film[number % len(film)], number * 10**9 // 30)
    return 1000 * (time.process_time() - start_s) / duration_s


def main():
    options = arguments(__doc__)
    peer, times_s = Pocketsphinx(), read_word_times(GRID)
    recognizers = {each: SpeechRecognizer(options.model, each) for each in ("audio", "fused")}
    recognizers["fused"].warm_up()
    cpu_s, shown, finals, duration_s = defaultdict(float), defaultdict(list), defaultdict(list), 0
    for label, (samples, _) in clips(GRID, options.split):
        film = list(read_pictures(label.path))
        duration_s += len(samples) / RATE_HZ
        cpu_s["pocketsphinx"] += timed(peer.words, samples)[1]
        for name, recognizer in recognizers.items():
            came, spent_s = timed(stream, recognizer, samples, film)
            cpu_s[name] += spent_s
            words_ms, final_ms = delays_ms(came, label.transcript.split(), times_s[label.path])
            shown[name] += words_ms
            finals[name].append(final_ms)
    print_row("", "CPU ms per s", "% of pocketsphinx", "word shows, ms", "final, ms")
    for name, spent_s in cpu_s.items():
        medians = [np.median(each[name]) if name in each else "" for each in (shown, finals)]
        print_row(
            name, 1000 * spent_s / duration_s, 100 * spent_s / cpu_s["pocketsphinx"], *medians
        )
    print_row("looking for a face", searching_ms_per_s(recognizers["fused"].model), "", "", "")


if __name__ == "__main__":
    main()
