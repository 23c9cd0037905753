import pytest
from playwright.sync_api import expect

from testbed.browsers import url_of
from testbed.harness import Node
from tests.activity.scenes import model, write_clip

pytestmark = pytest.mark.slow


def test_each_modality_shows_its_belief_and_labels_stay_text(page, tmp_path):
    model().save(tmp_path / "model")
    clip = write_clip(tmp_path / "clip.mkv", "<b>rowing", 20)
    options = ["--mic", clip, "--loop", "--model", tmp_path / "model"]
    with Node("run", *options) as node, Node("view", "--port", 0, endpoint=node.endpoint) as viewer:
        page.goto(url_of(viewer))
        expect(page.locator(".beliefs .activity p")).to_have_text("<b>rowing")
        expect(page.locator(".beliefs .audio .belief")).to_have_count(3)
        expect(page.locator(".beliefs .audio .uncertainty")).to_contain_text("Uncertainty")
        expect(page.locator(".beliefs .video")).to_contain_text("missing; weight 0%")
        expect(page.locator(".timeline li.current")).to_have_text("<b>rowing")
        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 375
