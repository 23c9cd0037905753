"""Runs a speech model on files."""

from collections.abc import Iterator
from pathlib import Path

from fusenode.recognizers.media import read_pictures, read_sound_blocks
from fusenode.speech import SpeechHypothesis, SpeechRecognizer


def recognize_speech(recognizer: SpeechRecognizer, path: str | Path) -> Iterator[SpeechHypothesis]:
    """Recognises the commands in a file, as if it were played live.

    Args:
        recognizer: The recogniser to use. It can be used again for another file.
        path: A sound file, or a video, whose pictures are used if the model reads lips.

    Yields:
        Every revision of every hypothesis. Times are nanoseconds from the file's start.

    Raises:
        InputError: If the file cannot be read or has no sound.
    """
    pictures = read_pictures(Path(path)) if recognizer.uses_lips else iter(())
    try:
        picture = next(pictures, None)
        for block in read_sound_blocks(Path(path)):
            while picture and picture[0] <= block.stamp_ns:
                recognizer.see(picture[1], picture[0])
                picture = next(pictures, None)
            gap = bool(block.meta.get("gap"))
            yield from recognizer.hear(block.data, block.rate_hz, block.stamp_ns, gap=gap)
    finally:
        last = recognizer.finish()  # also after a fault, so that the next file starts afresh
    yield from last
