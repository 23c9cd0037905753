"""How the default picture looks: on scenes with one property each, and on real footage."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from fusenode.imaging.fusion import ImageFusion
from fusenode.imaging.fusion.estimation import base_level
from fusenode.imaging.fusion.parameters import FUSION
from testbed import fusion_metrics as metrics
from testbed.fusion_data import NOISE_SIGMAS, known_scene
from tests.imaging.fusion.scenes import (
    SEEDS,
    SHAPES,
    Camera,
    as_picture,
    as_plane,
    box,
    detail,
    fuse,
    real_pairs,
    rms,
    texture,
)

BODY, BESIDE, FAR = np.s_[90:150, 150:170], np.s_[90:150, 130:140], np.s_[90:150, :40]


@given(SHAPES, SEEDS)
def test_base_follows_its_equation(shape, seed):
    random = np.random.default_rng(seed)
    a, b = levels = random.integers(0, random.integers(1, 256, (2, 1, 1)), (2, *shape))
    trust, fused = random.uniform(0.1, 1, shape), as_picture(a)
    trusts = as_plane([np.ones(shape), trust])
    base_level.blend_base(as_plane(128 * levels, np.int16), trusts, 0.45, fused)

    difference, slack = np.average(b - a, weights=trust), FUSION.mean_tolerance * a.mean()
    daylight = np.interp(a.mean(), (FUSION.night_mean, FUSION.day_mean), (0, 1))
    offset = min(difference + daylight * slack, 0) + daylight * max(difference - slack, 0)
    share = FUSION.base_ir_share + FUSION.dark_ir_share * np.maximum(1 - a / FUSION.dark_level, 0)
    level = a + share * (b - a - offset)
    level -= np.minimum(0.45 * (level - FUSION.glare_level), level - b).clip(0)
    assert_allclose(fused / 128, (a + trust * (level - a)).clip(0, 255), 0, 0.02)


def test_two_equal_pictures_give_that_picture():
    picture = Camera(0)(128 + texture(0, 40))
    assert rms(fuse(picture, picture) - picture) < 0.7


def test_opposite_polarities_neither_cancel_nor_flip():
    camera, fusion, scene = Camera(3), ImageFusion(), texture(0, 25)
    frames = [fusion.update(camera(128 + scene), camera(128 - scene)).image for _ in range(20)]
    assert rms(detail(frames[-1])) > 0.85 * rms(detail(scene))
    assert np.mean(np.abs(np.diff(np.int16(frames[5:]), axis=0)) > 8) < 0.002


def test_nothing_smears_behind_a_moving_thing():
    camera, fusion, ground, ir_picture = (
        Camera(),
        ImageFusion(),
        90 + texture(1, 10),
        60 + texture(2, 4),
    )
    for left in range(0, 100, 5):
        pair = camera(ground + 60 * box(left)), camera(ir_picture + 120 * box(left))
        image = fusion.update(*pair).image
    assert np.abs((image - fuse(*pair))[80:160, : left - 2].mean(0)).max() < 4


def test_a_cut_leaves_no_afterimage_and_is_forgotten_in_two_frames():
    camera, fusion = Camera(), ImageFusion()
    old, new = ((120 + texture(n, 30), 90 + texture(n + 1, 30 - 5 * n)) for n in (1, 4))
    for _ in range(20):
        fusion.update(*map(camera, old))
    pairs = [list(map(camera, new)) for _ in range(2)]
    first, second = (fusion.update(*pair).image - fuse(*pair) for pair in pairs)
    assert abs(np.mean(detail(first) * detail(old[0]))) < 0.15 * rms(detail(old[0])) ** 2
    assert rms(second) < 2.5


@pytest.mark.parametrize("contrasts", [(80, 80), (60, 120), (100, 60), (-70, 100)], ids=str)
@pytest.mark.parametrize("parallax_px", [4, 8, 12])
def test_parallax_gives_no_double_edge_and_a_higher_variance(contrasts, parallax_px):
    """A near panel stands before an aligned background."""

    def fused(shift):
        camera, background = Camera(), texture(0, 4, (480, 640))
        panels = (box(103 + x, 100, (60, 180), (480, 640)) for x in (0, shift))
        views = (90 + (1 - p) * background + c * p for p, c in zip(panels, contrasts, strict=True))
        return ImageFusion().update(*map(camera, views))

    result = fused(parallax_px)
    slopes = np.abs(np.gradient(result.image[90:150].mean(0)))
    for edge in 103, 203:
        weaker, stronger = sorted(slopes[x - 1 : x + 1].max() for x in (edge, edge + parallax_px))
        assert weaker < 0.25 * stronger
    at_edge = np.s_[90:150, 100:112]
    assert result.variance[at_edge].mean() > 4 * fused(0).variance[at_edge].mean()


def test_the_reference_shows_through_where_the_sensors_see_nothing():
    camera, known, seen = Camera(8), texture(5, 20), texture(6, 40) * box(160, 160, (0, 240))
    fused = detail(fuse(camera(128 + seen), camera(128), reference=camera(128 + known, 0)))
    assert rms((fused - detail(known))[:, :130]) < 0.5 * rms(detail(known))
    assert rms((fused - detail(seen))[:, 190:]) < 0.5 * rms(detail(seen)[:, 190:])


@pytest.mark.slow
@pytest.mark.parametrize("pan_px", [(0, 0), (2.3, 0.6)], ids=["still", "panning"])
@pytest.mark.parametrize("sigmas", NOISE_SIGMAS, ids=str)
def test_known_scene_gains_6_db_with_an_honest_variance(sigmas, pan_px):
    picture = metrics.grey(real_pairs("roadscene", 4)[3][0])
    fusions = {method: ImageFusion(method) for method in ("map", "ml", "average")}
    for scene, *pair in known_scene(picture, sigmas, pan_px=pan_px, frames=12):
        results = {method: fusion.update(*pair) for method, fusion in fusions.items()}
        errors = {m: metrics.detail_error(result.image, scene) for m, result in results.items()}
    psnr_db = {method: metrics.psnr_db(error) for method, error in errors.items()}
    assert psnr_db["map"] > psnr_db["average"] + 6
    assert psnr_db["map"] > psnr_db["ml"] + 2
    assert 0.85 < metrics.coverage(errors["map"], results["map"].variance) < 0.95


@pytest.mark.slow
@pytest.mark.parametrize("name", ["m3svd-stairs", "m3svd-night", "tno-nato-camp"])
def test_flicker_is_at_most_half_of_selections(name):
    pairs = real_pairs(name, 32)
    ours, selections = (
        metrics.flicker(pairs, [fusion.update(*pair).image for pair in pairs])
        for fusion in (ImageFusion(), ImageFusion("select"))
    )
    assert ours < selections / 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["roadscene", "tno-stills"])
def test_more_edges_survive_than_with_selection(name):
    ours, selections = (
        np.mean([metrics.qabf(*p, fuse(*p, method=method)) for p in real_pairs(name, 6)])
        for method in ("map", "select")
    )
    assert ours > selections + 0.02


@pytest.mark.slow
def test_vifb_scores_hold():
    """A guard only: settings are chosen on the other sets."""
    scores = []
    for pair in real_pairs("vifb"):
        fused = metrics.as_published(ImageFusion().update(*pair).image)
        scores.append((metrics.qabf(*pair, fused), metrics.ssim(*pair, fused)))
    qabf, ssim = np.mean(scores, 0)
    assert qabf >= 0.68
    assert ssim >= 1.40


@pytest.mark.slow
def test_daylight_keeps_its_brightness_and_colour():
    for visible, ir in islice(real_pairs("m3svd-lake-pan", 31), 0, None, 30):
        change = fuse(visible, ir) - visible
        assert abs(change.mean()) < 0.1 * visible.mean()
        assert np.ptp(change, axis=2).mean() < 1  # Only the colour's noise is removed.
