import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from fusenode.cli import calibrate
from fusenode.cli.main import app
from fusenode.core.errors import InputError
from fusenode.imaging.calibration import Calibration, project
from tests.imaging.registration.rigs import error_px, film, mount, scene

TRUTH = mount(2.8, 3, mirrored=True)


@pytest.fixture(autouse=True)
def stills(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    visible, heat = scene()
    cv2.imwrite("visible.png", visible)
    cv2.imwrite("ir.png", 29000 + film(heat, TRUTH).astype(np.uint16))


def run(arguments):
    return CliRunner().invoke(app, ["calibrate", *arguments.split()], catch_exceptions=False).stdout


@pytest.mark.slow
def test_saves_the_mapping_and_an_overlay_and_reports_its_confidence():
    report = run("visible.png ir.png -o new/rig.json")
    found = Calibration.load("new/rig.json")
    assert error_px(found, TRUTH) < 0.4
    assert f"confidence   {found.confidence:.2f}" in report
    assert "mirrored     yes" in report

    outlined = cv2.imread("new/rig.overlay.png")[:, :960]
    y, x = np.nonzero(outlined[..., 0] != outlined[..., 2])
    under_outlines = found.resized((960, 720), found.ir_size).to_ir(np.c_[x, y])
    assert len(x) > 1000
    assert ((under_outlines > -1) & (under_outlines < found.ir_size)).all()


@pytest.mark.slow
def test_reads_only_the_start_of_a_long_clip(monkeypatch):
    monkeypatch.setattr(calibrate, "_MAX_FRAMES_READ", 3)
    for side in ("visible", "ir"):
        Path(side).mkdir()
        for n in range(6):
            Path(f"{side}/{n}.png").write_bytes(Path(f"{side}.png").read_bytes() if n < 5 else b"?")
    run("visible ir -o rig.json")
    assert error_px(Calibration.load("rig.json"), TRUTH) < 0.4


def test_takes_point_pairs_and_a_lens_made_at_another_size():
    ir = np.array([[10, 10], [150, 20], [70, 110]])
    table, header = np.c_[project(TRUTH, ir), ir], "visible_x,visible_y,ir_x,ir_y"
    np.savetxt("points.csv", table, delimiter=",", header=header)
    lens = {"K": [900, 0, 640, 0, 900, 480, 0, 0, 1], "D": [], "width": 1280, "height": 960}
    Path("lens.json").write_text(json.dumps(lens))
    run("visible.png ir.png -o rig.json --points points.csv --visible-lens lens.json")
    found = Calibration.load("rig.json")
    assert error_px(found, TRUTH) < 1e-3
    assert found.visible_lens.camera_matrix[0, 0] == 450


def test_a_refusal_leaves_an_earlier_calibration_alone():
    Path("rig.json").write_text(earlier := '{"ir_to_visible": [1, 0, 0, 0, 1, 0, 0, 0, 1]}')
    cv2.imwrite("visible.png", np.zeros((480, 640), np.uint8))
    with pytest.raises(InputError, match="too dark"):
        run("visible.png ir.png -o rig.json")
    assert Path("rig.json").read_text() == earlier
    assert not Path("rig.overlay.png").exists()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("-o ir.png", "overwritten"),
        ("-o rig.json --overlay visible.png", "overwritten"),
        ("-o rig.json --overlay check.txt", "name a .png"),
        ("-o .", "is a folder"),
        ("-o rig.json --points none.csv", "cannot read none.csv"),
        ("-o rig.json --ir-mask 1,2", "not a box"),
    ],
)
def test_mistakes_are_explained(options, reason):
    with pytest.raises(InputError, match=reason):
        run(f"visible.png ir.png {options}")
