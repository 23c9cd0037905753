"""The exported backbones against their own libraries, and sampling against bayesian-torch.

    pip install torch transformers timm && pip install --no-deps bayesian-torch
    python benchmarks/activity_torch.py

It fails if an export in floating point differs from the original.
"""

import itertools

import cv2
import numpy as np
import torch
from activity_data import UCF
from bayesian_torch.layers import LinearFlipout, LinearReparameterization
from measure import print_table, timed
from transformers import AutoModel, WhisperFeatureExtractor

from fusenode.activity.bayesian.network import Layer, VariationalNetwork
from fusenode.activity.features.audio import HOP_SAMPLES, RATE_HZ, log_mel, power_spectrogram
from fusenode.activity.features.video import normalised
from fusenode.recognizers.activity.backbones import DEFAULT_AUDIO, DEFAULT_VIDEO, load_backbone
from fusenode.recognizers.activity.clip_list import list_clips
from fusenode.recognizers.media import read_pictures, read_sound
from fusenode.sync.sound import Resampler

DINOV2 = "facebook/dinov2-small"
SAMPLES = 4 * HOP_SAMPLES  # that Whisper hears at once

torch.set_num_threads(1)
torch.set_grad_enabled(False)


def compare(name, inputs, originals):
    originals = [each / np.linalg.norm(each) for each in originals]
    row = [name]
    for quantised in (False, True):
        backbone = load_backbone(name, quantised=quantised)
        cosine = min(backbone.embed(x) @ y for x, y in zip(inputs, originals, strict=True))
        assert quantised or cosine > 0.9999, (name, cosine)
        row.append(f"{cosine:.6f}")
    return row


def pictures(paths, size):
    return [normalised(cv2.resize(next(read_pictures(path))[1], size)) for path in paths]


def dinov2(paths):
    original, inputs = AutoModel.from_pretrained(DINOV2), pictures(paths, (224, 168))
    return compare(DINOV2, inputs, original(torch.tensor(np.array(inputs))).pooler_output.numpy())


def xclip(paths):
    """Each picture is a clip of one frame."""
    original, inputs = AutoModel.from_pretrained(DEFAULT_VIDEO), pictures(paths, (224, 224))
    for layer in original.vision_model.encoder.layers:
        layer.num_frames = 1
    tokens = original.vision_model(torch.tensor(np.array(inputs))).pooler_output
    return compare(DEFAULT_VIDEO, inputs, original.visual_projection(tokens).numpy())


def mobilenet(paths, name):
    import timm

    original = timm.create_model(f"hf_hub:{name}", pretrained=True, num_classes=0).eval()
    inputs = pictures(paths, (256, 192))
    return compare(name, inputs, original(torch.tensor(np.array(inputs))).numpy())


def whisper(paths):
    """From the samples on, so that the log-mel front end is checked too."""
    sounds = (read_sound(path, 60) for path in paths)
    hops = [Resampler(rate_hz, RATE_HZ).push(s)[:SAMPLES] for s, rate_hz in sounds]
    mels = WhisperFeatureExtractor()(
        hops, sampling_rate=RATE_HZ, max_length=SAMPLES, return_tensors="pt"
    )
    encoder, means = AutoModel.from_pretrained(DEFAULT_AUDIO).encoder, []
    encoder.config.max_source_positions = 100  # it insists on 30 s otherwise
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(
        encoder.embed_positions.weight[:100]
    )
    for layer in encoder.layers:
        layer.register_forward_hook(
            lambda _, __, y: means.append((y[0] if isinstance(y, tuple) else y).mean(1))
        )
    encoder(mels.input_features)
    inputs = [log_mel(power_spectrogram(hop)) for hop in hops]
    return compare(DEFAULT_AUDIO, inputs, torch.cat(means, 1).numpy())


def sampling(sizes, samples):
    """Both draw fresh noise for each prediction. bayesian-torch is spared its KL term."""
    rng, shapes = np.random.default_rng(0), list(itertools.pairwise(sizes))
    x = rng.standard_normal((1, sizes[0]), np.float32)
    ours = VariationalNetwork(
        [Layer(*rng.standard_normal((2, i + 1, o), np.float32)) for i, o in shapes]
    )

    def forward(layers, y):
        for depth, layer in enumerate(layers):
            y = layer(y.relu() if depth else y, return_kl=False)
        return y

    plain, flipout = (
        [kind(*shape) for shape in shapes] for kind in (LinearReparameterization, LinearFlipout)
    )
    tensor = torch.tensor(x)
    contenders = [
        lambda: ours.logits(x, ours.draw_noise(rng, samples, 1)),
        lambda: [forward(plain, tensor) for _ in range(samples)],
        lambda: forward(flipout, tensor.expand(samples, -1)),
    ]
    best_ms = np.full(len(contenders), np.inf)
    for _ in range(7):
        for place, contender in enumerate(contenders):
            best_ms[place] = min(best_ms[place], timed(contender)[1] * 1e3)
    return ["-".join(map(str, sizes)), str(samples), *best_ms]


if __name__ == "__main__":
    header = [
        "Layer sizes",
        "Samples",
        "fusenode ms",
        "bayesian-torch ms",
        "Its Flipout, batched, ms",
    ]
    print_table(
        header,
        [
            sampling([193, 10], 512),
            sampling([193, 10], 40),
            sampling([1024, 256, 128, 10], 40),
        ],
    )
    files = [file.path for file in list_clips(UCF / "test")[::3]]
    mobilenets = ("timm/mobilenetv3_small_100.lamb_in1k", "timm/mobilenetv3_large_100.ra_in1k")
    rows = [
        xclip(files),
        dinov2(files),
        whisper(files),
        *(mobilenet(files, name) for name in mobilenets),
    ]
    print_table(["Lowest cosine to the original", "Floating point", "As stored"], rows)
