"""The comparison of Dean et al. (2007): WER (%) of five ways to train, in coffee-shop noise.

All share the model's features and the same noisy training copies. Each must answer with one
whole sentence, and a two-stream system gets the one fixed weight that is best on the dev split.
"""

from typing import NamedTuple

import numpy as np
from measure import print_row
from speech_data import GRID, RATE_HZ, arguments, noise

from fusenode import SpeechModel, read_speech_clips
from fusenode.core.progress import no_progress
from fusenode.recognizers.media import Sound
from fusenode.recognizers.speech.evaluation import WordErrorCounts
from fusenode.speech.decoding.network import build_network
from fusenode.speech.decoding.search import BeamSearch
from fusenode.speech.hmm.topology import SILENCE, Topology
from fusenode.speech.lips.lip_model import fit_lip_mixtures, score_spread
from fusenode.speech.word_models import reestimation, training
from fusenode.speech.word_models.corpus import Corpus, analyse

SNRS_DB = (0, 6, 12, 18)
AUDIO_WEIGHTS = (0.3, 0.5, 0.7, 0.9)


class System(NamedTuple):
    topology: Topology
    scores: object  # a function of (audio features, lip features, audio weight)


class WeightedStreams(NamedTuple):
    """Scores joined features as a weighted sum over streams, for joint training."""

    mixtures: list
    weights: list
    edges: np.ndarray  # the columns at which one stream ends and the next begins

    def of_states(self, states):
        return self._replace(mixtures=[each.of_states(states) for each in self.mixtures])

    def log_likelihoods(self, features):
        streams = zip(self.mixtures, self.weights, np.hsplit(features, self.edges), strict=True)
        scores = [weight * each.log_likelihoods(x) for each, weight, x in streams]
        return np.sum(scores, axis=0, dtype=np.float32)


class Trainer:
    def __init__(self, model):
        clips = read_speech_clips(GRID)
        sounds = [clip.sound(RATE_HZ) for clip in clips]
        aligned = Corpus(clips, sounds, RATE_HZ, model.speech_mean).align(
            model.topology, model.audio
        )
        filmed = [(each, *lip_features(model, each.clip, len(each.states))) for each in aligned]
        self.clips = [each for each, _, seen in filmed if seen.mean() >= 0.5]
        self.video = [features for _, features, seen in filmed if seen.mean() >= 0.5]
        self.audio = [each.frames.features for each in self.clips]
        copies = training.noisy_copies(self.clips, RATE_HZ, model.speech_mean, no_progress)
        self.copies = list(enumerate(self.audio))
        self.copies += [(index, x[padding : len(x) - padding]) for index, x, padding in copies]

    def align(self, streams, weights):
        """Embedded re-estimation on these streams. Gives the topology and each clip's states."""
        utterances = []
        for each, *features in zip(self.clips, *streams, strict=True):
            words = each.clip.transcript.split()
            guess = reestimation.guess_positions(len(words), each.frames.level_db)
            utterances.append(reestimation.Utterance(words, np.hstack(features), guess))
        edges = np.cumsum([stream[0].shape[1] for stream in streams])[:-1]

        def fit(features, *how):
            parts = np.hsplit(features, edges)
            return WeightedStreams([reestimation.fit_round(x, *how) for x in parts], weights, edges)

        topology, mixtures = reestimation.reestimate(utterances, fit=fit)
        return topology, [reestimation.align(u, topology, mixtures).states for u in utterances]

    def lip_mixtures(self, topology, states):
        return fit_lip_mixtures(
            np.concatenate(self.video), np.concatenate(states), len(topology.stay)
        )

    def noisy_mixtures(self, topology, states, with_video):
        rows = [np.hstack([x, self.video[index]]) if with_video else x for index, x in self.copies]
        labels = np.concatenate([states[index] for index, _ in self.copies])
        return training.fit_audio_mixtures(np.concatenate(rows), labels, len(topology.stay))

    def two_streams(self, topology, states):
        audio, lips = (
            self.noisy_mixtures(topology, states, False),
            self.lip_mixtures(topology, states),
        )
        spoken = np.concatenate(states) != SILENCE
        scale = score_spread(audio, np.concatenate(self.audio)[spoken])
        scale /= score_spread(lips, np.concatenate(self.video)[spoken])

        def scores(a, v, weight):
            heard, seen = audio.log_likelihoods(a), lips.log_likelihoods(v)
            return weight * heard + (1 - weight) * scale * seen

        return System(topology, scores)

    def video_only(self):
        topology, states = self.align([self.video], [1])
        lips = self.lip_mixtures(topology, states)
        return System(topology, lambda _a, v, _weight: 0.5 * lips.log_likelihoods(v))

    def feature_fusion(self):
        joined = list(map(np.hstack, zip(self.audio, self.video, strict=True)))
        topology, states = self.align([joined], [1])
        both = self.noisy_mixtures(topology, states, True)
        return System(topology, lambda a, v, _weight: 0.5 * both.log_likelihoods(np.hstack([a, v])))


def lip_features(model, clip, frame_count):
    contexts, seen = training.lip_contexts(clip, model.lips.face, frame_count)
    return contexts @ model.lips.projection, seen


def noisy_split(model, split):
    """For each SNR, (transcript, audio features, lip features)."""
    babble, sets = noise("coffee-shop"), {snr_db: [] for snr_db in SNRS_DB}
    for clip in read_speech_clips(GRID, split):
        mixes = (babble.added_to(Sound(clip.samples, RATE_HZ), db, clip.name) for db in SNRS_DB)
        audio = [analyse(mix, RATE_HZ, model.speech_mean).features for mix in mixes]
        video, _ = lip_features(model, clip, len(audio[0]))
        for examples, features in zip(sets.values(), audio, strict=True):
            examples.append((clip.transcript, features, video))
    return sets


def wer_percent(system, grammar, examples, weight):
    vocabulary, tally = sorted(system.topology.lexicon), WordErrorCounts()
    network = build_network(grammar, system.topology, vocabulary)
    for transcript, audio, video in examples:
        scores, search = system.scores(audio, video, weight), BeamSearch(network, beam=np.inf)
        no_other_sound = np.pad(scores, ((0, 0), (0, 1)), constant_values=-1e4)
        search.advance(no_other_sound.astype(np.float32))
        spans = search.sentences(grammar.finals)[0].spans
        tally.add(transcript, [vocabulary[span.word] for span in spans])
    return tally.wer_percent


def main():
    options = arguments(__doc__)
    model = SpeechModel.load(options.model)
    trainer, dev, test = (
        Trainer(model),
        noisy_split(model, "dev"),
        noisy_split(model, options.split),
    )

    def report(name, system, weight):
        print_row(name, *(wer_percent(system, model.grammar, x, weight) for x in test.values()))

    print_row("system", *(f"{snr_db} dB" for snr_db in SNRS_DB))
    for name, streams, weights in (
        ("Fused-HMM adapted", [trainer.audio], [1]),
        ("jointly trained", [trainer.audio, trainer.video], [0.9, 0.1]),
    ):
        system = trainer.two_streams(*trainer.align(streams, weights))
        examples = [example for examples in dev.values() for example in examples]
        weight = min(AUDIO_WEIGHTS, key=lambda w: wer_percent(system, model.grammar, examples, w))
        report(f"{name}, audio weight {weight}", system, weight)
        report(f"{name}, its audio stream", system, 1)
        print_row(f"{name}, its video stream", wer_percent(system, model.grammar, test[0], 0))
    report("feature fusion", trainer.feature_fusion(), None)
    print_row("video-only HMMs", wer_percent(trainer.video_only(), model.grammar, test[0], None))


if __name__ == "__main__":
    main()
