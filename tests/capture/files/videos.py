import subprocess

from fusenode import Clock
from fusenode.capture.files.media import VideoFile
from testbed.needs import program


def pictures(path, kind="camera"):
    return list(VideoFile("a/image", str(path), kind=kind).read(Clock()))


def ffmpeg(*arguments):
    """Returns the last argument, which is the output."""
    subprocess.run([program("ffmpeg"), "-v", "error", *map(str, arguments)], check=True)
    return arguments[-1]
