"""Measures of a fused picture. Qabf and SSIM follow the conventions of the VIFB benchmark."""

import cv2
import numpy as np

_STILL_LEVELS = 3
_OFFSET_SIGMA_PX = 16


def grey(image):
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def as_published(fused):
    """VIFB scored its results after saving them as JPEG of quality 75."""
    _, data = cv2.imencode(".jpg", fused, [cv2.IMWRITE_JPEG_QUALITY, 75])
    return cv2.imdecode(data, cv2.IMREAD_UNCHANGED)


def qabf(visible, ir, fused):
    """How much of the sources' edges survives, in strength and in angle (Xydeas and Petrovic)."""
    return _channel_mean(_qabf, visible, ir, fused)


def ssim(visible, ir, fused):
    """Structural similarity to the visible picture plus that to the IR one."""
    return _channel_mean(lambda a, b, f: _ssim(a, f) + _ssim(b, f), visible, ir, fused)


def flicker(pairs, fused_frames):
    """RMS change from frame to frame of the output, where neither source changed visibly.

    Every channel of a colour output counts.
    """
    squares, count, before = 0.0, 0, None
    for pair, fused in zip(pairs, fused_frames, strict=True):
        now = [*map(grey, pair), fused]
        if before is not None:
            visible_change, ir_change, change = map(cv2.absdiff, now, before)
            still = np.maximum(visible_change, ir_change) <= _STILL_LEVELS
            squares += np.square(change[still], dtype=np.float64).sum()
            count += change[still].size
        before = now
    return np.sqrt(squares / count)


def dark_margin(profile, left, right):
    """How far a profile dips beside a body in columns `left` to `right`, as a share of contrast."""
    ground = profile[: left // 3].mean()
    return (ground - profile[left // 3 : left - 1].min()) / (profile[(left + right) // 2] - ground)


def detail_error(fused, scene):
    """The error without its slowly varying part, since the scene's offset is unobservable."""
    error = np.float32(fused) - scene
    return error - cv2.GaussianBlur(error, (0, 0), _OFFSET_SIGMA_PX)


def psnr_db(error):
    return 10 * np.log10(255**2 / np.mean(np.square(error)))


def coverage(error, variance):
    """The share of errors inside their 90% interval."""
    return np.mean(np.square(error) <= 1.645**2 * variance)


def _channel_mean(measure, *images):
    channels = np.broadcast_arrays(*(np.atleast_3d(np.float32(image)) for image in images))
    return float(
        np.mean([measure(*planes) for planes in zip(*map(cv2.split, channels), strict=True)])
    )


def _qabf(visible, ir, fused):
    fused_strength, fused_angle = _edges(fused)
    kept = total = 0.0
    for strength, angle in map(_edges, (visible, ir)):
        weaker, stronger = (
            np.minimum(strength, fused_strength),
            np.maximum(strength, fused_strength),
        )
        ratio = np.where(weaker == stronger, stronger, weaker / np.maximum(stronger, 1))
        alignment = 1 - np.abs(angle - fused_angle) / (np.pi / 2)
        quality = 0.9994 / (1 + np.exp(-15 * (ratio - 0.5)))
        quality *= 0.9879 / (1 + np.exp(-22 * (alignment - 0.8)))
        kept += np.sum(quality * strength)
        total += np.sum(strength)
    return kept / total


def _edges(plane):
    dx, dy = (
        255 * cv2.Sobel(plane, cv2.CV_32F, *order, borderType=cv2.BORDER_CONSTANT)
        for order in ((1, 0), (0, 1))
    )
    angle = np.where(dx == 0, np.pi / 2, np.arctan(-dy / np.where(dx == 0, 1, dx)))
    return np.hypot(dx, dy), angle


def _ssim(x, y):
    def mean(plane):
        return cv2.GaussianBlur(plane, (11, 11), 1.5)[5:-5, 5:-5]

    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    mean_x, mean_y = mean(x), mean(y)
    squares, product = mean_x**2 + mean_y**2, mean_x * mean_y
    brightness = (2 * product + c1) / (squares + c1)
    structure = (2 * (mean(x * y) - product) + c2) / (mean(x * x + y * y) - squares + c2)
    return np.mean(brightness * structure)
