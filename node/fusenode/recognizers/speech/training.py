"""Builds a speech model from a grammar, and lets it learn from clips that have no transcripts."""

import logging
from collections.abc import Sequence
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from fusenode.core.errors import InputError
from fusenode.core.files import read_text
from fusenode.core.progress import Progress, no_progress
from fusenode.recognizers.speech import DEFAULT_WHISPER
from fusenode.recognizers.speech.labels import clips_below, read_labels
from fusenode.recognizers.speech.recognition import recognize_speech
from fusenode.recognizers.tables import MAX_MB
from fusenode.speech import Grammar, PhoneModel, SpeechRecognizer
from fusenode.speech.grammar.jsgf import spoken_words
from fusenode.speech.grammar.pronouncing import (
    dictionary_entries,
    guess_missing,
    look_up,
    parse_user_dictionary,
)
from fusenode.speech.grammar.wake import with_wake
from fusenode.speech.phone_models.parameters import LEARNING
from fusenode.speech.phone_models.sphinx import read_phone_set
from fusenode.speech.whisper.network import Whisper
from fusenode.speech.whisper.rescorer import Rescorer, find_lexicon, find_spellings, write_prompt

log = logging.getLogger(__name__)

_WHISPER_NOTICE = """
It also holds a quantised copy of Whisper, Copyright (c) 2022 OpenAI, which is published under the
MIT License: https://github.com/openai/whisper/blob/main/LICENSE
"""
_DEBIAN = Path("/usr/share/pocketsphinx/model/en-us")
_DEBIAN_LICENCE = Path("/usr/share/doc/pocketsphinx-en-us/copyright")
_DICTIONARY = "cmudict-en-us.dict"
_MAX_DICTIONARY_MB = 8  # all of CMU's is 3.3 MB
_MAX_PHONES = 300_000  # over all arcs, which is 60 for each arc of the largest grammar


def build_speech(
    grammar: Grammar,
    *,
    dictionary: str | Path | None = None,
    sphinx: str | Path | None = None,
    whisper: str | Path | None = DEFAULT_WHISPER,
    wake: str = "",
    always: Sequence[str] = (),
) -> PhoneModel:
    """Builds an English speech model from a grammar, without any recordings.

    Args:
        grammar: The commands to recognise.
        dictionary: A file of your own pronunciations, each a word and then its phones. They
            replace those of the CMU dictionary for the same words. A word that both lack is
            guessed from its letters, with a warning.
        sphinx: The folder with CMU Sphinx's English model. By default, it is taken from the extra
            `speech` or from Debian's pocketsphinx-en-us.
        whisper: The English Whisper model that checks each utterance, as a name on Hugging Face
            or a folder, or None for none. If the default cannot be downloaded, the model is
            built without it, with a warning.
        wake: Words that must begin every command, such as "hey robot".
        always: Phrases, such as "stop", that need no wake word and are heard in the middle of
            other speech too.

    Returns:
        The model, which is not yet saved.

    Raises:
        InputError: If the English model is not installed, a word cannot be guessed, the
            grammar is too large, or `whisper` cannot be used.
    """
    folder = _find_sphinx(sphinx)
    phones, own = read_phone_set(folder / "en-us"), {}
    if dictionary:
        names = [
            name for name, spoken in zip(phones.names, phones.is_speech, strict=True) if spoken
        ]
        own = parse_user_dictionary(
            read_text(dictionary, _MAX_DICTIONARY_MB), str(dictionary), names
        )
    grammar, entries = grammar.keeping_numerals(own), read_text(folder / _DICTIONARY, MAX_MB)
    phrases = [spoken_words(each) for each in ([always] if isinstance(always, str) else always)]
    if not all(phrases):
        raise InputError("a phrase that is always heard has no words; give one such as 'stop'")
    grammar = with_wake(grammar, spoken_words(wake), phrases)
    words = set(grammar.vocabulary)
    known = look_up(entries, words) | own
    known |= guess_missing(entries, words - known.keys())
    if sum(len(way) for arc in grammar.arcs for way in known[arc.word]) > _MAX_PHONES:
        raise InputError(
            f"the grammar spells out to over {_MAX_PHONES:,} phones; "
            "simplify it, or give its words fewer pronunciations"
        )
    pronunciations, notice, rescorer = {w: known[w] for w in sorted(words)}, _notice(folder), None
    if network := _load_whisper(whisper, is_required=bool(phrases)):
        spellings = find_spellings(pronunciations, dictionary_entries(entries))
        lexicon = find_lexicon(entries, network.tokens)
        prompt = write_prompt(grammar, network.tokens)
        rescorer = Rescorer(Path(str(whisper)).name, network, spellings, prompt, lexicon)
        notice += _WHISPER_NOTICE
    return PhoneModel(grammar, pronunciations, phones, notice, rescorer)


def unknown_words(words: Sequence[str]) -> set[str]:
    """Returns the words that the English dictionary lacks."""
    return {*words} - look_up(read_text(_find_sphinx(None) / _DICTIONARY, MAX_MB), {*words}).keys()


def _load_whisper(name: str | Path | None, *, is_required: bool) -> Whisper | None:
    from fusenode.recognizers.speech.whisper_export import export_whisper

    if name is None:
        if is_required:
            raise InputError("phrases that are always heard need Whisper; drop --whisper none")
        return None
    try:
        return export_whisper(str(name))
    except InputError as error:
        if is_required or name != DEFAULT_WHISPER:
            raise
        log.warning(
            "building without Whisper, so the model will mishear new speakers and take ordinary "
            "talk for commands; build it again once this is solved: %s",
            error,
        )
        return None


def learn_speech(
    model: PhoneModel, data: str | Path, *, lips: bool = True, progress: Progress = no_progress
) -> PhoneModel:
    """Adapts a model to the voices and lips in clips that have no transcripts.

    It learns from the commands that it recognises clearly, as it does in a node. A damaged clip is
    logged and skipped.

    Args:
        model: A model from `build_speech`. It is not changed.
        data: A clip, or a folder of clips. If the folder has `labels.tsv`, only the clips of its
            training split are used.
        lips: False to ignore the clips' video.
        progress: Called with a stage's name, the steps done and their total.

    Returns:
        The adapted model, which is not yet saved.

    Raises:
        InputError: If `data` does not exist, or no clip has a clear command.
    """
    recognizer = SpeechRecognizer(model, "fused" if lips else "audio", learn=True)
    paths = _clips_in(Path(data))
    for done, path in enumerate(paths, 1):
        try:
            list(recognize_speech(recognizer, path))
        except InputError as error:
            log.warning("skipped %s: %s", path.name, error)
        progress("listening", done, len(paths))
    taught = recognizer.model
    if not isinstance(taught, PhoneModel) or taught.learned is model.learned:
        raise InputError(
            f"no clip in {data} has a clear command of {LEARNING.min_phones} or more phones "
            "to learn from; "
            "record the grammar's sentences in a quiet room, with a pause before each"
        )
    return taught.with_learned(taught.learned)


def _clips_in(data: Path) -> list[Path]:
    """Labels are read only for their splits, so that test clips are never learned from."""
    if data.suffix.lower() == ".tsv" or (data / "labels.tsv").exists():
        return [label.path for label in read_labels(data, "train")]
    if not data.exists():
        raise InputError(f"{data} does not exist; name a folder of clips")
    return clips_below(data) if data.is_dir() else [data]


def _find_sphinx(named: str | Path | None) -> Path:
    """Finds the folder that holds the dictionary and the acoustic model's subfolder."""
    if named:
        places = [Path(named) / inner for inner in (".", "en-us", "model/en-us", "..")]
        remedy = f"{named} does not hold {_DICTIONARY} and the folder en-us; name one that does"
    else:
        package = find_spec("pocketsphinx")  # it is not imported: only its data is used
        roots = (package.submodule_search_locations if package else None) or []
        places = [*(Path(root) / "model" / "en-us" for root in roots), _DEBIAN]
        remedy = (
            "the English acoustic model is not installed; in fusenode's source folder, run: "
            "pip install '.[speech]' (or, on any CPU: sudo apt install pocketsphinx-en-us)"
        )
    for place in places:
        if (place / _DICTIONARY).is_file() and (place / "en-us").is_dir():
            return place
    raise InputError(remedy)


def _notice(folder: Path) -> str:
    """Gives the licences of the acoustic model and of the dictionary, to store with the model."""
    files = [folder / "en-us" / "README", folder.parent.parent / "LICENSE"]
    if folder == _DEBIAN:
        files.append(_DEBIAN_LICENCE)
    for package in metadata.distributions(name="pocketsphinx", path=[str(folder / "../../..")]):
        files += [Path(file.locate()) for file in package.files or () if file.name == "LICENSE"]
    heading = (
        "This model holds CMU Sphinx's US English acoustic model, and entries of the CMU "
        "Pronouncing Dictionary,\nCopyright Carnegie Mellon University. Keep this notice with it.\n"
    )
    return "\n".join([heading, *(read_text(file, MAX_MB) for file in files if file.is_file())])
