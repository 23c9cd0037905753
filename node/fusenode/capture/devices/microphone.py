"""Reads a microphone or a microphone array through PortAudio."""

import logging
import queue
from collections.abc import Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from fusenode.capture.devices import alsa
from fusenode.capture.devices.microphone_names import is_alsa_plugin, matching, stable_source
from fusenode.capture.sound_source import SoundSource
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock
from fusenode.media import sound
from fusenode.sync.clock_fit import ClockFit
from fusenode.sync.order import samples_ns
from fusewire import Audio

log = logging.getLogger(__name__)

_SILENCE_S = 3.0


class Microphone(SoundSource):
    """A sound input of this machine. `topic`, `kind` and `latency_ms` are as for `SoundSource`.

    Args:
        source: The device's number, part of its name, or "default".
        rate_hz: The sample rate. None takes the device's default.
        channels: The channels to keep, counted from 0.

    Raises:
        InputError: The device is missing or busy, or lacks that rate or those channels.
    """

    def __init__(
        self,
        topic: str,
        source: str,
        rate_hz: int | None = None,
        channels: Sequence[int] = (0,),
        latency_ms: float = 0,
        kind: str = "microphone",
    ) -> None:
        super().__init__(topic, latency_ms)
        self._channels = channels
        sounddevice = import_sounddevice()
        device = _find_device(sounddevice, source)
        self._name = device["name"]
        self._rate_hz = round(rate_hz or device["default_samplerate"])
        sound.check_channels(channels, device["max_input_channels"], self._name)
        self._blocks: queue.SimpleQueue[tuple[NDArray[Any], int, bool]] = queue.SimpleQueue()
        self._clock = Clock()
        try:
            self._stream = sounddevice.InputStream(
                device=device["index"],
                samplerate=self._rate_hz,
                channels=max(channels) + 1,
                dtype="int16",
                blocksize=round(sound.BLOCK_S * self._rate_hz),
                callback=self._queue_block,
            )
        except sounddevice.PortAudioError as error:
            raise InputError(
                f"cannot record from {self._name} at {self._rate_hz} Hz: {error.args[0]}; "
                "check the rate, and that no other program uses it"
            ) from None
        log.info("%s grants %d Hz, channels %s", self._name, self._rate_hz, list(channels))

    def status(self) -> dict[str, Any]:
        return {"device": self._name, "rate_hz": self._rate_hz, "channels": self._channels}

    def read(self, clock: Clock) -> Iterator[Audio]:
        """Times the blocks by counting samples, since PortAudio's times differ between systems."""
        self._clock, fit, count = clock, ClockFit(), 0
        self._stream.start()
        while True:
            try:
                samples, arrival_ns, after_gap = self._blocks.get(timeout=_SILENCE_S)
            except queue.Empty:
                raise InputError(f"{self._name} has stopped sending; check its cable") from None
            if after_gap:
                fit.restart()
            count += len(samples)
            end_ns = fit.stamp(samples_ns(count, self._rate_hz), arrival_ns)
            stamp_ns = end_ns - samples_ns(len(samples), self._rate_hz)
            yield self._audio(samples, stamp_ns, self._rate_hz, after_gap)

    def _queue_block(self, samples: NDArray[Any], _count: int, _times: Any, flags: Any) -> None:
        chosen = sound.pick_channels(samples, self._channels, self._name)  # a copy
        self._blocks.put((chosen, self._clock.now_ns(), flags.input_overflow))


def import_sounddevice() -> Any:
    """Returns the module `sounddevice`. Raises InputError if PortAudio is not installed."""
    try:
        import sounddevice
    except OSError:
        raise InputError("microphones need PortAudio; run: apt install libportaudio2") from None
    return sounddevice


def usable_inputs(sounddevice: Any) -> list[Any]:
    """Returns PortAudio's description of each input that it can open."""
    return [device for device in sounddevice.query_devices() if device["max_input_channels"]]


def _find_device(sounddevice: Any, source: str) -> Any:
    inputs, blocked = usable_inputs(sounddevice), list(alsa.blocked_inputs())
    # Busy inputs are matched too, so that one with a similar name is not taken in their place.
    names = [device["name"] for device in inputs] + [name for name, _ in blocked]
    if source == "default" or source.isdecimal():
        number = sounddevice.default.device[0] if source == "default" else int(source)
        matches = [place for place, device in enumerate(inputs) if device["index"] == number]
        if not matches and blocked and source == "default":
            raise blocked[0][1]
    else:
        matches = matching(source, names)
    usable = [inputs[place] for place in matches if place < len(inputs)]
    if len(usable) == 1:
        if source.isdecimal():
            stable = stable_source(usable[0]["name"], names)
            log.warning("a microphone's number can change; name it %r instead", stable)
        return usable[0]
    if matches and not usable:
        raise blocked[matches[0] - len(inputs)][1]
    choices = ", ".join(
        f"{device['index']} ({device['name']})"
        for device in inputs
        if not is_alsa_plugin(device["name"])
    )
    remedy = f"choose from {choices}" if choices else "plug a microphone in, or check the name"
    raise InputError(f"{source!r} is not one microphone or file; {remedy}")
