"""Makes sound for the speech tests and benchmarks. All of it is mono, at 16 kHz."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import soxr

from fusenode.recognizers.media import read_sound

RATE_HZ = 16_000


def load(path):
    sound = read_sound(Path(path), 120)
    return soxr.resample(sound.samples, sound.rate_hz, RATE_HZ)


def espeak(text, voice="en-us"):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["espeak-ng", "-v", voice, "-w", f"{folder}/said.wav", text], check=True)
        return np.trim_zeros(load(f"{folder}/said.wav"))


def flite(text, voice="slt"):
    """Needs an ffmpeg that was built with Flite, as Debian's is."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "text").write_text(text)
        source = f"flite=textfile={folder}/text:voice={voice}"
        subprocess.run(
            ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", source, f"{folder}/said.wav"],
            check=True,
        )
        return load(f"{folder}/said.wav")


def in_hiss(samples, before_s=0.5, after_s=0.5):
    padded = np.pad(samples, (round(before_s * RATE_HZ), round(after_s * RATE_HZ)))
    return padded + np.random.default_rng(len(padded)).normal(0, 2e-4, len(padded))


def peak_energy(samples):
    """Of the loudest frame of 2048 samples, as in Picovoice's benchmark."""
    return np.square(samples[: len(samples) // 2048 * 2048]).reshape(-1, 2048).sum(axis=1).max()


def mixed(samples, other, snr_db, start=0):
    """Adds a part of `other` whose loudest frame is `snr_db` below that of the samples."""
    other = other[(start + np.arange(len(samples))) % len(other)]
    return samples + other * np.sqrt(
        peak_energy(samples) / peak_energy(other) / 10 ** (snr_db / 10)
    )


def narrow_band(samples):
    """As a network camera's G.711 gives it: 8 kHz, with eight bits of mu-law."""
    low = soxr.resample(samples, RATE_HZ, 8000).clip(-1, 1)
    levels = np.rint(127 * np.sign(low) * np.log1p(255 * np.abs(low)) / np.log(256)) / 127
    return soxr.resample(
        np.sign(levels) * np.expm1(np.abs(levels) * np.log(256)) / 255, 8000, RATE_HZ
    )
