"""Audio-visual speech recognition with two-stream hidden Markov models (HMMs).

The audio and the lips score the same HMM states. The video stream is trained on the audio's
alignment, which is called Fused-HMM adaptation. `recognizer` takes sound and pictures, has a
`model` score each of the audio `frames`, and returns a `hypothesis`. The parts are:

    grammar/       the sentences that may be said
    hmm/           states, Gaussian mixtures and forced alignment
    lips/          finds the mouth, and scores the states from its appearance
    decoding/      searches the grammar, and decides whether a command was said
    word_models/   one kind of model: whole words, trained on labelled clips
    phone_models/  the other kind: built from a grammar, and adapted while it listens
    whisper/       runs Whisper's network
    second_pass/   lets Whisper check each utterance of a phone model

Each folder's `parameters` module holds its tuned constants.
"""

from fusenode.speech.grammar.automaton import Grammar
from fusenode.speech.hypothesis import SpeechHypothesis
from fusenode.speech.model import SpeechModel
from fusenode.speech.phone_models.phone_model import PhoneModel
from fusenode.speech.recognizer import SpeechRecognizer
from fusenode.speech.word_models.corpus import TrainingClip
from fusenode.speech.word_models.training import train_speech
from fusenode.speech.word_models.word_model import WordModel

__all__ = [
    "Grammar",
    "PhoneModel",
    "SpeechHypothesis",
    "SpeechModel",
    "SpeechRecognizer",
    "TrainingClip",
    "WordModel",
    "train_speech",
]
