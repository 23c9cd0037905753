"""Opens files and streams with FFmpeg, finds their tracks, and reads their packets."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any

import av
from av.container import InputContainer

from fusenode.core.errors import InputError
from fusenode.media import stream_errors
from fusewire.limits import MAX_PIXELS, OverLimit, check_picture_size

_FALLBACK_RATE_HZ = 25.0  # FFmpeg assumes this of a stream that states no rate.
# Tags need not be UTF-8. PyAV 19, which needs Python 3.12, allows that and has lost the option.
_ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)
_DECODER_LIMITS = {"max_pixels": str(MAX_PIXELS)}
# FFmpeg probes an input while it opens it: it decodes some pictures to learn their format.
OPEN_ARGUMENTS: dict[str, Any] = {"options": _DECODER_LIMITS, **_ANY_TAGS}
# The limits apply only to tracks that a header lists. FLV and MPEG program streams list none, so
# they are safe to probe only when no decoder is allowed.
HEADERLESS_FORMATS = frozenset({"flv", "live_flv", "mpeg"})
NO_DECODERS = {"codec_whitelist": "none"}


def open_media(
    location: Any, name: str, remedy: str = "check that it plays elsewhere", **arguments: Any
) -> InputContainer:
    """Opens a file or a pipe for reading.

    Args:
        location: A "file:" URL, or an object with a `read` method.
        name: What error messages call the input.
        remedy: The advice at the end of an error message.
        **arguments: Further arguments for `av.open`.

    Raises:
        InputError: FFmpeg cannot read the input, or its pictures are over the size limit.
    """
    try:
        if isinstance(location, str):
            _check_headerless_file(location)
        container: InputContainer = av.open(location, "r", **OPEN_ARGUMENTS, **arguments)
    except av.FFmpegError as error:
        raise InputError(f"cannot read {name}: {error.strerror}; {remedy}") from None
    except OverLimit as error:
        raise InputError(f"{name}: {error}") from None
    except InputError:
        raise
    except ValueError as error:  # PyAV does not know the format's name.
        raise InputError(f"cannot read {name}: {error}; {remedy}") from None
    return container


def _check_headerless_file(location: str) -> None:
    """Checks the picture size without decoding. Other formats fail to open here, and so pass."""
    options = {"format_whitelist": ",".join(HEADERLESS_FORMATS), **NO_DECODERS}
    with (
        suppress(av.FFmpegError),
        av.open(location, "r", container_options=options, **_ANY_TAGS) as container,
    ):
        for track in container.streams.video:
            if track.codec_context:
                check_picture_size(track.codec_context.width, track.codec_context.height)


def stream_error(error: av.FFmpegError, action: str) -> InputError:
    """Translates a network error. FFmpeg's own text would show the URL with its password.

    Args:
        error: What FFmpeg raised.
        action: The start of the message, such as "cannot read rtsp://host".
    """
    if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
        return stream_errors.BadLogin(
            f"{action}: the login was refused; check the URL's user name and password"
        )
    if isinstance(error, av.HTTPNotFoundError | av.HTTPBadRequestError):
        return stream_errors.StreamNotFound(
            f"{action}: it has no stream at that path; check the URL's path"
        )
    if isinstance(error, av.ProtocolNotFoundError):
        return stream_errors.StreamRefused(
            f"{action}: the protocol is unknown; start the URL with rtsp:// or http://"
        )
    if isinstance(error, av.ExitError):
        return stream_errors.StreamDown(f"{action}: no answer in time")
    if isinstance(error, OSError):
        return stream_errors.StreamDown(f"{action}: {error.strerror}")
    return stream_errors.ServerError(f"{action}: {error.strerror}")


def video_track(container: InputContainer, name: str) -> av.VideoStream:
    """Returns the first video track that is not cover art. Raises InputError if there is none."""
    for track in container.streams.video:
        if not track.disposition & av.stream.Disposition.attached_pic:
            if track.codec_context:
                limit_decoder(track.codec_context)
            return track
    raise InputError(f"{name} holds no video; name a source of pictures")


def audio_track(container: InputContainer, name: str) -> av.AudioStream:
    """Returns the first audio track. Raises InputError if there is none."""
    if not container.streams.audio:
        raise InputError(f"{name} holds no sound; name a source that does")
    return container.streams.audio[0]


def limit_decoder(codec: Any) -> None:
    """Makes a decoder fail on a picture that is too large, also in the middle of a stream."""
    if not codec.is_open:
        codec.options.update(_DECODER_LIMITS)


def frame_rate_hz(track: av.VideoStream) -> float:
    """Returns the track's frame rate, or FFmpeg's guess if it states none."""
    return float(track.guessed_rate or track.average_rate or _FALLBACK_RATE_HZ)


def has_time_stamps(container: InputContainer) -> bool:
    """Returns False for a bare stream, such as H.264 or Motion JPEG. FFmpeg invents its times."""
    format = container.format
    is_bare = av.format.Flags.no_timestamps in av.format.Flags(format.flags)
    return not (is_bare or format.name.endswith(("_pipe", "image2pipe", "rawvideo")))


def pixel_aspect(track: av.VideoStream) -> Fraction | None:
    """Returns the shape of a pixel if the container overrides the codec's, which may change."""
    codec, aspect = track.codec_context, track.sample_aspect_ratio
    if codec and aspect and aspect != codec.sample_aspect_ratio:
        return Fraction(aspect.numerator, aspect.denominator)
    return None


def read_packets(container: InputContainer, track: Any, name: str) -> Iterator[Any]:
    """Yields a track's packets, and last an empty one. Raises InputError if reading fails."""
    try:
        yield from container.demux(track)
    except av.FFmpegError as error:
        reason = "it stopped sending" if isinstance(error, av.ExitError) else error.strerror
        raise InputError(f"cannot read any more of {name}: {reason}") from None
