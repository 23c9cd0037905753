import cv2
import numpy as np
import pytest

from fusenode.speech.lips.face_tracking import FaceTracker, average_face
from fusenode.speech.lips.lip_model import fit_lda
from fusenode.speech.lips.mouth_features import MouthReader
from tests.speech import grid

pytestmark = pytest.mark.slow


@pytest.fixture
def picture():
    return grid.film(grid.clips("dev", 3)[2])[30][1]


def likeness(one, other):
    return np.corrcoef(one.ravel(), other.ravel())[0, 1]


def follow(pictures, typical):
    tracker = FaceTracker(typical)
    return [tracker.mouth(each, number * 40_000_000) for number, each in enumerate(pictures)]


@pytest.mark.parametrize(
    ("scale", "size"), [(0.42, (152, 120)), (0.42, (640, 480)), (3.5, (1920, 1080))]
)
def test_the_mouth_is_the_same_at_any_resolution(picture, scale, size):
    typical, face = (
        average_face([picture]),
        cv2.resize(picture, None, None, scale, scale, cv2.INTER_AREA),
    )
    canvas = cv2.warpAffine(face, np.eye(2, 3), size, borderMode=cv2.BORDER_REPLICATE)
    assert likeness(follow([canvas] * 3, typical)[-1], follow([picture], typical)[0]) > 0.93


def test_the_cut_follows_a_head_that_moves_turns_and_nears(picture):
    moves = (cv2.getRotationMatrix2D((20, 280), n / 3, 1 + n / 200) for n in range(30))
    mouths = follow([cv2.warpAffine(picture, move, (480, 360)) for move in moves], None)
    assert min(likeness(mouth, mouths[0]) for mouth in mouths) > 0.97


def test_a_lost_face_is_found_again(picture):
    mouths = follow([picture] * 3 + [np.zeros_like(picture)] * 9 + [picture[:, 40:]] * 12, None)
    assert all(mouth is None for mouth in mouths[3:12])
    assert mouths[-1] is not None


@pytest.mark.parametrize("scale", [1.2, 0.55, 0.28])
def test_a_face_that_comes_into_an_empty_view_is_found_and_kept(picture, scale):
    face = cv2.resize(picture, None, None, scale, scale, cv2.INTER_AREA)
    shift = np.array([[1.0, 0, 150], [0, 1, 90]])
    view = cv2.warpAffine(face, shift, (640, 480), borderMode=cv2.BORDER_REPLICATE)
    mouths = follow([view // 255] * 50 + [view] * 300, None)
    assert all(mouth is not None for mouth in mouths[110:])


def test_a_covered_mouth_is_unseen_until_it_shows_again(picture):
    covered, reader = picture.copy(), MouthReader(None)
    covered[195:, 105:215] = 40
    film = np.repeat([picture, covered, picture], 10, 0)
    mouths = [reader.read(each, number * 40_000_000) for number, each in enumerate(film)]
    assert [mouth.dct is not None for mouth in mouths[5::10]] == [True, False, True]


@pytest.mark.parametrize("shape", [(1, 1), (2, 900, 3), (30, 30, 4)])
def test_a_picture_that_shrinks_to_nothing_has_no_face(picture, shape):
    assert follow([picture, np.zeros(shape, np.uint8)], None)[-1] is None


def test_lda_prefers_what_tells_states_apart_to_what_varies_most():
    random = np.random.default_rng(0)
    states = random.integers(1, 4, 3000)
    x = random.normal(size=(3000, 3)) * [5, 1, 1] + np.outer(states, [0, 3, 0])
    first = fit_lda(x, states)[:, 0]
    np.testing.assert_allclose(np.abs(first), [0, 1, 0], atol=0.06)
