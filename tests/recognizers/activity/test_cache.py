import numpy as np

from fusenode.activity.features.windows import AUDIO, OK, VIDEO, Observation
from fusenode.recognizers.activity.cache import load, store


def test_observations_come_back_as_they_were_stored(tmp_path):
    seen = [
        Observation(0, OK, np.arange(3.0), None, None),
        Observation(40, OK, None, np.ones(2), np.ones(4)),
    ]
    store(entry := tmp_path / "new" / "clip.npz", {VIDEO: seen, AUDIO: []})
    np.testing.assert_equal(load(entry), {VIDEO: seen, AUDIO: []})
    assert list(entry.parent.iterdir()) == [entry]
    assert entry.stat().st_mode & 0o777 == 0o600
