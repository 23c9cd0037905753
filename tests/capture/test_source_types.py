import pytest

from fusenode import InputError
from fusenode.capture.source_types import SourceType, source_type_of


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("0", SourceType.DEVICE),
        ("/dev/v4l/by-id/usb-x", SourceType.DEVICE),
        ("HD Pro Webcam C920", SourceType.DEVICE),
        ("USB2.0 Camera", SourceType.DEVICE),
        ("hw:1,0", SourceType.DEVICE),
        ("rtsp://127.0.0.1/a", SourceType.STREAM),
        ("clip", SourceType.MEDIA),
        ("still.PNG", SourceType.IMAGES),
        (".", SourceType.IMAGES),
        ("sim", SourceType.SIMULATOR),
    ],
)
def test_each_kind_of_source_is_told_apart(tmp_path, source, kind):
    for name in ("clip", "still.PNG"):
        (tmp_path / name).touch()
    assert source_type_of(source, tmp_path) is kind


@pytest.mark.parametrize("source", ["clip.mp4", "frames/ir", "./frames"])
def test_a_mistyped_path_is_not_taken_for_a_device(tmp_path, source):
    with pytest.raises(InputError, match="does not exist"):
        source_type_of(source, tmp_path)
