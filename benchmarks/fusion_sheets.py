"""Contact sheets of every registered set, to judge by eye; written outside the checkout."""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np

from fusenode import ImageFusion
from testbed.fusion_data import FIXED_CAMERA_SETS, PAIRS, STILL_SETS, read_frames, read_pairs

TILE = (480, 360)
ROWS_PER_SHEET = 4
PUBLISHED = ("LP_SR", "SeAFusion")


def tile(picture, caption):
    picture = cv2.resize(picture, TILE, interpolation=cv2.INTER_AREA)
    picture = cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR) if picture.ndim == 2 else picture
    picture[:20, :130] //= 4
    return cv2.putText(picture, caption, (4, 15), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255))


def columns(name):
    """The pictures of each column. A video is fused whole, and then a few frames are shown."""
    pairs = read_pairs(name)
    is_video = name not in STILL_SETS
    shown = np.linspace(0, len(pairs) - 1, ROWS_PER_SHEET + 1, dtype=int)[1:]

    def fused(**options):
        if not is_video:
            return [ImageFusion(**options).update(*pair).image for pair in pairs]
        fusion = ImageFusion(**options)
        images = (fusion.update(*pair).image for pair in pairs)
        return [image for index, image in enumerate(images) if index in shown]

    visible, ir = zip(*([pairs[index] for index in shown] if is_video else pairs), strict=True)
    found = {"visible": visible, "IR": ir, "MAP": fused()}
    if name == "vifb":
        published = PAIRS / name / "published-fused"
        return found | {method: list(read_frames(published / method)) for method in PUBLISHED}
    return found | {"selection": fused(method="select"), "MAP, warm": fused(colouring="warm")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", type=Path, default=Path(tempfile.gettempdir()) / "fusion-sheets")
    parser.add_argument(
        "--sets", nargs="+", default=(*STILL_SETS, *FIXED_CAMERA_SETS, "m3svd-lake-pan")
    )
    options = parser.parse_args()
    options.o.mkdir(parents=True, exist_ok=True)
    for name in options.sets:
        found = columns(name)
        rows = [np.hstack(list(map(tile, row, found))) for row in zip(*found.values(), strict=True)]
        for sheet, first in enumerate(range(0, len(rows), ROWS_PER_SHEET)):
            path = options.o / f"{name}-{sheet}.png"
            cv2.imwrite(str(path), np.vstack(rows[first : first + ROWS_PER_SHEET]))
            print(path)


if __name__ == "__main__":
    main()
