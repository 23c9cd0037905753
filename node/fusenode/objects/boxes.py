"""Axis-aligned boxes and their overlap."""

Box = tuple[float, float, float, float]  # x, y, width, height


def overlap(a: Box, b: Box) -> float:
    """Returns the intersection over union."""
    shared = _intersection(a, b)
    return shared / max(a[2] * a[3] + b[2] * b[3] - shared, 1e-9)


def covered(a: Box, b: Box) -> float:
    """Returns the fraction of the smaller box that lies in the other."""
    return _intersection(a, b) / max(min(a[2] * a[3], b[2] * b[3]), 1e-9)


def _intersection(a: Box, b: Box) -> float:
    width = min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0])
    height = min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1])
    return max(width, 0) * max(height, 0)
