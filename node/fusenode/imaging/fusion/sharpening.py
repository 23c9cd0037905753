"""Raises the finest detail of the fused picture round warm bodies, with a bounded dark rim."""

from fusenode.imaging.fusion.pyramid import TO_DETAIL, WHITE, expand, quad, repeat_row_edges
from fusenode.jit.kernels import inlined, kernel
from fusenode.jit.lane_access import PIXEL_BITS, load, store_pairs
from fusenode.jit.lanes import (
    SHORT_LANES,
    Lanes,
    average,
    clip,
    minimum,
    multiply_high,
    to_shorts,
    total,
)
from fusenode.jit.planes import BYTES, SHORTS, Plane


@inlined
def _soften(half: Plane, quarter: Plane) -> None:
    """Removes half of the detail of the half-size picture."""
    for y in range(quarter.shape[0]):
        lower = min(2 * y + 1, half.shape[0] - 1)
        for x in range(0, quarter.shape[1], SHORT_LANES):
            p, smooth = quad(half, y, x), expand(quarter, y, x, half)
            store_pairs(half, (lower, 2 * x), average(p[2], smooth[2]), average(p[3], smooth[3]))
            store_pairs(half, (2 * y, 2 * x), average(p[0], smooth[0]), average(p[1], smooth[1]))
        repeat_row_edges(half, 2 * y)
        repeat_row_edges(half, lower)


@inlined
def _raised(pixel: Lanes, smooth: Lanes, amount: Lanes, floor: Lanes) -> Lanes:
    raised = (pixel >> TO_DETAIL) + multiply_high(amount, pixel - smooth)
    return clip(raised, minimum(pixel, floor) >> TO_DETAIL, WHITE) << TO_DETAIL


@kernel((BYTES, SHORTS, SHORTS, SHORTS, SHORTS))
def sharpen(image: Plane, half: Plane, quarter: Plane, amounts: Plane, floors: Plane) -> None:
    """Raises the finest detail by `amounts`, and the next level's by half as much.

    Args:
        image: The fused picture, which is changed.
        half: The same at half the size. It is overwritten.
        quarter: The same at a quarter of the size.
        amounts: At a quarter of the size. An amount of 128 grey levels doubles the detail.
        floors: At a quarter of the size. No pixel is pushed below its floor.
    """
    _soften(half, quarter)
    for y in range(half.shape[0]):
        lower = min(2 * y + 1, image.shape[0] - 1)
        for x in range(0, half.shape[1], SHORT_LANES):
            some = load(amounts, (y >> 1, x >> 1)) * 2**PIXEL_BITS
            if total(some) > 0:
                low = load(floors, (y >> 1, x >> 1)) * 2**PIXEL_BITS
                amount, floor = to_shorts(some, some), to_shorts(low, low)
                p, smooth = quad(image, y, x), expand(half, y, x, image)
                even = _raised(p[2], smooth[2], amount, floor)
                store_pairs(image, (lower, 2 * x), even, _raised(p[3], smooth[3], amount, floor))
                even = _raised(p[0], smooth[0], amount, floor)
                store_pairs(image, (2 * y, 2 * x), even, _raised(p[1], smooth[1], amount, floor))
