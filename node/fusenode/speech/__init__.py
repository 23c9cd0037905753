"""Audio-visual speech recognition with Fused-HMM-adapted two-stream HMMs."""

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
