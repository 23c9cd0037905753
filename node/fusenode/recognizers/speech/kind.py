"""Trains, loads and evaluates speech models for the command line."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from fusenode.core.errors import InputError
from fusenode.core.models import check_destination
from fusenode.core.progress import stage_progress
from fusenode.core.recognizers import RecognizeFile, RecognizerKind
from fusenode.recognizers.report import Plot, check_plot
from fusenode.recognizers.speech import DEFAULT_WHISPER, commands

if TYPE_CHECKING:
    from fusenode.speech import PhoneModel, SpeechModel

log = logging.getLogger(__name__)

_SNRS_DB = (18, 12, 6, 0, -6)


class SpeechKind(RecognizerKind):
    worker = "fusenode.recognizers.speech.worker:SpeechWorker"
    options = "fusenode.recognizers.speech.options:SpeechOptions"
    reads = ("microphone", "camera")

    def train(
        self,
        data: Annotated[
            Path | None,
            Argument(help="A folder with labels.tsv (file, transcript). English needs none."),
        ] = None,
        *,
        output: Path,
        overwrite: bool,
        grammar: Annotated[
            Path | None, Option(metavar="FILE", help="The commands: JSGF, or one phrase to a line.")
        ] = None,
        unlabelled: Annotated[
            bool,
            Option("--unlabelled", help="Learn voice and lips from DATA, with no transcripts."),
        ] = False,
        dictionary: Annotated[
            Path | None,
            Option(metavar="FILE", help="Your own pronunciations: a word, then phones."),
        ] = None,
        learned_from: Annotated[
            Path | None, Option(metavar="MODEL", help="Start from what this model has learned.")
        ] = None,
        sphinx: Annotated[
            Path | None, Option(metavar="FOLDER", help="Where CMU Sphinx's en-us model is.")
        ] = None,
        whisper: Annotated[
            str,
            Option(
                metavar="NAME", help="The Whisper model or folder that checks commands, or none."
            ),
        ] = DEFAULT_WHISPER,
        wake: Annotated[
            str,
            Option(
                metavar="WORDS", help="Words that must begin every command.", show_default=False
            ),
        ] = "",
        always: Annotated[
            list[str] | None,
            Option(metavar="WORDS", help="A phrase that is heard in mid-sentence too. Repeatable."),
        ] = None,
        audio_model: Annotated[
            Path | None,
            Option(metavar="MODEL", help="Keep this model's audio stream and learn only the lips."),
        ] = None,
        audio_only: Annotated[
            bool, Option("--audio-only", help="Ignore the clips' video.")
        ] = False,
        own_voices: Annotated[
            bool, Option("--own-voices", help="Recognise only the people in the labelled clips.")
        ] = False,
    ) -> None:
        """Build an English recogniser from a grammar alone, or learn words from labelled clips."""
        model: SpeechModel
        checker = None if whisper.lower() == "none" else whisper
        if data and not unlabelled:
            if dictionary or learned_from or sphinx or wake or always:
                raise InputError(
                    "--dictionary, --learned-from, --sphinx, --wake and --always are not for "
                    "labelled clips; add --unlabelled, or leave DATA out"
                )
            protected = None if overwrite else output
            model = _train_word_model(
                data, grammar, audio_model, audio_only, protected, own_voices, checker
            )
            model.save(output, overwrite=overwrite)
        elif own_voices:
            raise InputError("--own-voices is for labelled clips; name their folder, or drop it")
        elif not grammar:
            raise InputError("there are no commands to recognise; add --grammar FILE")
        elif audio_model:
            raise InputError("--audio-model is for labelled clips; use --learned-from, or drop it")
        elif not data and (unlabelled or audio_only):
            raise InputError("--unlabelled and --audio-only need clips; name their folder")
        else:
            from fusenode.recognizers.speech.data import read_grammar
            from fusenode.recognizers.speech.training import build_speech

            built = build_speech(
                read_grammar(grammar),
                dictionary=dictionary,
                sphinx=sphinx,
                whisper=checker,
                wake=wake,
                always=always or (),
            )
            model = _adapt_and_save(built, learned_from, data, audio_only, output, overwrite)
        streams = "sound and lips" if model.lips else "sound alone"
        log.info("the model knows %d words, by %s", len(model.grammar.vocabulary), streams)

    def load(self, model: Path, files: Sequence[Path]) -> RecognizeFile:
        from fusenode.jit import announce_compilation
        from fusenode.recognizers.speech.recognition import recognize_speech
        from fusenode.speech import SpeechRecognizer

        recognizer = SpeechRecognizer(model)
        with announce_compilation("speech"):
            recognizer.warm_up()
        return lambda file: recognize_speech(recognizer, file)

    def evaluate(
        self,
        model: Path,
        data: Path,
        split: str | None,
        noise: Annotated[
            Path | None, Option(metavar="FILE", help="A recording to mix into the speech.")
        ] = None,
        snr: Annotated[
            list[float] | None,
            Option(
                metavar="DB", min=-60, max=100, help="Repeatable; 18, 12, 6, 0 and -6 by default."
            ),
        ] = None,
        plot: Plot = None,
    ) -> None:
        if snr and not noise:
            raise InputError("--snr needs a noise to mix in; add --noise FILE")

        from fusenode.jit import announce_compilation
        from fusenode.recognizers.speech.evaluation import Noise, evaluate_speech
        from fusenode.recognizers.speech.labels import read_test_labels
        from fusenode.recognizers.speech.report import plot_wer, wer_table
        from fusenode.speech import SpeechModel

        if plot:
            check_plot(plot)
        labels, mixer = read_test_labels(data, split), Noise(noise) if noise else None
        with stage_progress() as progress, announce_compilation("speech"):
            loaded = SpeechModel.load(model)
            results = evaluate_speech(loaded, labels, mixer, snr or _SNRS_DB, progress)
        print(wer_table(results))
        if plot:
            noisy = f" in {noise.stem} noise" if noise else ""
            plot_wer(results, plot, f"{data.resolve().name}{noisy}")

    def add_commands(self, app: Typer) -> None:
        app.add_typer(commands.app, name=self.name)


def _train_word_model(
    data: Path,
    grammar: Path | None,
    audio_model: Path | None,
    audio_only: bool,
    protected: Path | None,
    own_voices: bool,
    whisper: str | None,
) -> "SpeechModel":
    """Refuses to train a model that knows less than the one in the folder `protected`."""
    if audio_model and audio_only:
        raise InputError("--audio-model with --audio-only leaves nothing to learn; drop one")

    from fusenode.jit import announce_compilation
    from fusenode.recognizers.speech.data import read_grammar, read_speech_clips
    from fusenode.recognizers.speech.labelled import train_speech
    from fusenode.speech import WordModel
    from fusenode.speech.grammar.jsgf import spoken_words
    from fusenode.speech.model import loss_of_words
    from fusenode.speech.phone_models.learned_statistics import check_nothing_learned

    if data.is_dir() and not (data / "labels.tsv").exists():
        raise InputError(f"{data} has no labels.tsv; write one, or add --unlabelled")
    sentences = read_grammar(grammar) if grammar else None
    start = WordModel.load(audio_model) if audio_model else None
    with stage_progress() as progress, announce_compilation("speech"):
        clips = read_speech_clips(data, lips=not audio_only, progress=progress)
        if protected:
            said = (word for clip in clips for word in spoken_words(clip.transcript))
            words, lips = start.topology.lexicon if start else said, any(c.pictures for c in clips)
            check_nothing_learned(protected)
            check_destination(protected, "speech", loss_of_words(words, lips=lips))
        return train_speech(
            clips,
            sentences,
            audio_model=start,
            other_speakers=not own_voices,
            whisper=whisper,
            progress=progress,
        )


def _adapt_and_save(
    built: "PhoneModel",
    learned_from: Path | None,
    data: Path | None,
    audio_only: bool,
    output: Path,
    overwrite: bool,
) -> "PhoneModel":
    """Saves the model, with what was learned before and what it learns from `data`."""
    from fusenode.speech import PhoneModel
    from fusenode.speech.phone_models.learned_statistics import LearnedStatistics

    if learned_from and not PhoneModel.load(learned_from).learned.commands:
        raise InputError(f"{learned_from} has learned nothing yet; drop --learned-from")
    # Adding to the stored statistics needs them to be readable; otherwise a warning will do.
    read = LearnedStatistics.stored if data and not overwrite else LearnedStatistics.load
    start = built.with_learned(read(learned_from or output, built.phones))
    start.check_destination(output, overwrite=overwrite)
    if start.learned.commands:
        log.info("keeping what was learned from %d commands", start.learned.commands)
    model = _adapt(start, data, audio_only) if data else start
    if learned_from or overwrite:
        model.save(output, overwrite=overwrite)
    else:
        built.save(output)
        if data:  # a running node may have added to the folder meanwhile
            model.learned.add_to(output, built.phones, start.learned)
    return model


def _adapt(model: "PhoneModel", data: Path, audio_only: bool) -> "PhoneModel":
    from fusenode.jit import announce_compilation
    from fusenode.recognizers.speech.training import learn_speech

    with stage_progress() as progress, announce_compilation("speech"):
        taught = learn_speech(model, data, lips=not audio_only, progress=progress)
    log.info("learned from %d commands", taught.learned.commands - model.learned.commands)
    return taught
