"""Recognises steady sounds, such as a smoke alarm or a doorbell, by their spectrum."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

import fusenode

MODEL_VERSION = 1
WINDOW_S = 0.25
BAND_EDGES_HZ = np.geomspace(200, 4000, 49)
MIN_SIMILARITY = 0.9


@dataclass(frozen=True)
class SoundHypothesis(fusenode.Envelope):
    label: str


class Spectra:
    """Cuts blocks of sound into windows, and gives each window's spectrum as a unit vector."""

    def __init__(self):
        self.pending = np.zeros(0)

    def update(self, audio):
        size = round(WINDOW_S * audio.rate_hz)
        start_ns = audio.stamp_ns - len(self.pending) * 10**9 // audio.rate_hz
        self.pending = np.append(self.pending, audio.data.mean(axis=1))
        while len(self.pending) >= size:
            window, self.pending = self.pending[:size], self.pending[size:]
            power = np.abs(np.fft.rfft(window * np.hanning(size))) ** 2
            frequencies_hz = np.fft.rfftfreq(size, 1 / audio.rate_hz)
            bands = np.histogram(frequencies_hz, BAND_EDGES_HZ, weights=power)[0]
            end_ns = start_ns + size * 10**9 // audio.rate_hz
            if bands.any():
                yield start_ns, end_ns, np.sqrt(bands / bands.sum())
            start_ns = end_ns


class SoundRecognizer:
    """Gives each window the label of the most similar window in the examples."""

    def __init__(self, model, min_similarity):
        settings, arrays = fusenode.load_model(model, "sounds", MODEL_VERSION)
        self.labels, self.examples = settings["labels"], arrays["spectra"]
        self.min_similarity, self.spectra = min_similarity, Spectra()

    def update(self, audio):
        for start_ns, end_ns, spectrum in self.spectra.update(audio):
            similarities = np.minimum(self.examples @ spectrum, 1)
            label, similarity = self.labels[similarities.argmax()], float(similarities.max())
            if label != "_background" and similarity >= self.min_similarity:
                envelope = {"id": start_ns, "revision": 0, "final": True, "confidence": similarity}
                yield SoundHypothesis(**envelope, start_ns=start_ns, end_ns=end_ns, label=label)

    def recognize_file(self, file):
        self.spectra = Spectra()
        for audio in fusenode.read_sound_blocks(file):
            yield from self.update(audio)


class SoundOptions(fusenode.Options):
    min_similarity: float = MIN_SIMILARITY


class SoundWorker(fusenode.RecognizerWorker):
    def __init__(self, model, min_similarity=MIN_SIMILARITY, **common):
        super().__init__(**common)
        self.recognizer = SoundRecognizer(model, min_similarity)

    def recognize(self, message, now_ns):
        return self.recognizer.update(message)


class SoundKind(fusenode.RecognizerKind):
    worker = "sound_recognizer:SoundWorker"
    options = "sound_recognizer:SoundOptions"
    reads = ("microphone",)

    def train(self, data, output, overwrite):
        """Learn steady sounds from DATA/<label>/<clips>."""
        labels, examples = [], []
        for file, label in fusenode.labelled_files(data, default="train").items():
            spectra = Spectra()
            for audio in fusenode.read_sound_blocks(file):
                for _, _, spectrum in spectra.update(audio):
                    labels.append(label)
                    examples.append(spectrum)
        if not examples:
            raise fusenode.InputError(f"the clips in {data} are silent or short; record others")
        settings, arrays = {"labels": labels}, {"spectra": np.array(examples)}
        fusenode.save_model(output, "sounds", MODEL_VERSION, settings, arrays, overwrite=overwrite)

    def load(self, model, files, min_similarity: float = MIN_SIMILARITY):
        return SoundRecognizer(model, min_similarity).recognize_file

    def evaluate(self, model, data, split, min_similarity: float = MIN_SIMILARITY):
        recognizer, correct = SoundRecognizer(model, min_similarity), 0
        files = fusenode.labelled_files(data, split, default="test")
        for file, label in files.items():
            votes = Counter(each.label for each in recognizer.recognize_file(file))
            correct += label == max(votes, key=votes.get, default="_background")
        print(f"{correct} of {len(files)} clips were recognised correctly")
