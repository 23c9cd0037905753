"""What is warm survives without a dark margin, and a dark scene is lifted without its noise."""

import numpy as np
import pytest

from testbed.fusion_metrics import dark_margin
from tests.imaging.fusion.scenes import Camera, box, detail, fuse, rms, texture

BODY, BESIDE = np.s_[90:150, 150:170], np.s_[90:150, 130:140]


@pytest.mark.parametrize(
    ("veil", "contrast"), [(3, 110), (130, 100), (255, 60)], ids=["darkness", "smoke", "glare"]
)
def test_a_warm_person_is_conspicuous(veil, contrast):
    camera = Camera()
    fused = fuse(camera(veil), camera(70 + 120 * box(145)))
    assert fused[BODY].mean() - fused[BESIDE].mean() > contrast


@pytest.mark.parametrize(("ground", "clothes"), [(120, 0), (120, -100), (40, 0), (255, 0)])
@pytest.mark.parametrize("warmth", [60, 190])
def test_the_margin_round_a_body_is_at_most_a_tenth_of_its_contrast(ground, clothes, warmth):
    camera, body = Camera(), box(300, 50, (150, 350), (480, 640))
    fused = fuse(camera(ground + clothes * body), camera(30 + warmth * body))
    assert dark_margin(fused[200:300].mean(0), 300, 350) <= 0.1


def test_a_small_faint_person_stands_out_among_strong_texture():
    camera, person = Camera(), box(150, 8, (100, 130))
    fused = fuse(camera(90 + texture(1, 30)), camera(20 + 45 * person))
    assert fused[104:126, 152:156].mean() - fused[104:126, 143:147].mean() > 45


def test_a_dark_scene_is_lifted_and_its_noise_is_not():
    camera = Camera(3)
    visible = np.dstack([camera(16 + 14 * box(160, 160, (0, 240))) for _ in range(3)])
    fused = fuse(visible, camera(16, 1))
    assert fused.mean() > 1.4 * visible.mean()
    flat, flat_before = fused[:, :120], np.float64(visible[:, :120])
    assert rms(detail(flat.mean(2))) < 0.7 * rms(detail(flat_before.mean(2)))
    assert rms(np.diff(flat, axis=2)) < 0.8 * rms(np.diff(flat_before, axis=2))


@pytest.mark.parametrize(
    ("width", "rows", "is_dimmed"), [(12, (90, 150), True), (70, (105, 135), False)]
)
def test_at_night_a_lamp_gives_way_to_a_person_and_not_to_a_car(width, rows, is_dimmed):
    camera, lamp = Camera(), box(138, 8, (116, 124))
    fused = fuse(camera(15 + 220 * lamp), camera(15 + 50 * box(150, width, rows)))
    assert (fused[118:122, 140:144].mean() < 120) == is_dimmed


@pytest.mark.parametrize("clothes", range(-80, -30, 3))
def test_dark_clothes_and_their_warmth_do_not_cancel(clothes):
    camera = Camera()
    fused = fuse(camera(120 + clothes * box(145)), camera(70 + 60 * box(145)))
    assert abs(fused[BODY].mean() - fused[BESIDE].mean()) > 35


@pytest.mark.parametrize(("glare", "sigma_px"), [(170, 12), (170, 30), (100, 25)])
def test_a_body_inside_glare_of_its_own_size_keeps_its_outline(glare, sigma_px):
    camera, (y, x) = Camera(), np.indices((240, 320))
    glow = glare * np.exp(-((x - 160) ** 2 + (y - 120) ** 2) / (2 * sigma_px**2))
    fused = fuse(camera(85 + glow), camera(100 + 70 * box(145, 30, (100, 140))))
    assert (fused[105:135, 148] - fused[105:135, 142]).mean() > 45
