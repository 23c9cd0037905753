import pytest

from testbed.harness import fusenode

pytestmark = pytest.mark.slow

URL = "rtsp://admin:hunter22@camera.invalid/live"


@pytest.mark.parametrize("words", [[URL], ["top", URL], ["train", URL]])
def test_a_usage_error_hides_a_password(words):
    result = fusenode(*words)
    assert result.returncode == 2
    assert "camera.invalid" in result.stderr
    assert "hunter22" not in result.stderr
