"""Files that a release has stored open in today's code, with the results that it gave."""

import json
import tarfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tests.stored.readings import READINGS

pytestmark = pytest.mark.slow

RELEASES = Path(__file__).parent / "releases"
# Other CPUs and library versions round differently. Other whole numbers and all text are exact.
TOLERANCES = {
    "start_ns": 30e6,
    "end_ns": 30e6,
    "box": 2,
    "angle_deg": 2,
    "view_deg": 3,
    "spots_px": 0.5,
    "levels": 4,
}
FLOAT_TOLERANCE = 0.02
# The default fusion method has improved since these were stored, so it draws other pixels from the
# same files. Their pictures must agree on average. The other repeats use the method "average".
REDRAWN = {("0.1.0", "repeat-whole")}
MAX_REDRAWN_MEAN_LEVELS = 2.5

CASES = [
    (path.parent.name, name, results)
    for path in sorted(RELEASES.glob("*/results.json"))
    for name, results in json.loads(path.read_text()).items()
]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    @cache
    def unpack(release):
        folder = tmp_path_factory.mktemp(release)
        with tarfile.open(RELEASES / release / "files.tar.xz") as archive:
            archive.extractall(folder, filter="data")
        return folder

    return unpack


def differences(stored, now, path=()):
    """A later release may add keys, but must keep every one that was there."""
    if isinstance(stored, dict) and isinstance(now, dict):
        for key, value in stored.items():
            yield from differences(value, now.get(key, "nothing"), (*path, key))
    elif isinstance(stored, list) and isinstance(now, list | tuple) and len(stored) == len(now):
        for index, pair in enumerate(zip(stored, now, strict=True)):
            yield from differences(*pair, (*path, index))
    elif stored != now and not _is_close(stored, now, path):
        yield f"{'.'.join(map(str, path))} was {stored!r:.200}, and is {now!r:.200}"


def _is_close(stored, now, path):
    key = next((step for step in reversed(path) if isinstance(step, str)), None)
    tolerance = TOLERANCES.get(key, FLOAT_TOLERANCE if isinstance(stored, float) else 0)
    return {type(stored), type(now)} <= {int, float} and abs(stored - now) <= tolerance


@pytest.mark.parametrize(
    ("release", "name", "stored"), CASES, ids=[f"{r}-{n}" for r, n, _ in CASES]
)
def test_a_stored_file_gives_the_same_results(unpacked, release, name, stored):
    now = READINGS[name](unpacked(release))
    if (release, name) in REDRAWN:
        for before, after in zip(stored, now, strict=True):
            change = np.subtract(after["levels"], before["levels"])
            assert np.abs(change).mean() <= MAX_REDRAWN_MEAN_LEVELS
        stored = [{key: frame[key] for key in frame.keys() - {"levels"}} for frame in stored]
    found = list(differences(stored, now))
    assert not found, "\n".join(found)


def test_every_reading_has_stored_results():
    assert {name for _, name, stored in CASES if stored} == READINGS.keys()
