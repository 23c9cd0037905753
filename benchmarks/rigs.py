"""`fusenode run` options for real footage."""

from pathlib import Path

from measure import DATA, ffmpeg

CLIP = DATA / "visible-ir" / "m3svd-smoke"
SMALL_RIG = ["--camera", CLIP / "visible.mp4", "--ir", CLIP / "ir.mp4"]  # 640x480


def large_rig(folder):
    """Scaled up: H.264 at 1080p30, and 16-bit IR at 640x512."""
    camera, ir = Path(folder, "camera.mp4"), Path(folder, "ir.nut")
    ffmpeg(
        CLIP / "visible.mp4", "-s 1920x1080 -c:v libx264 -preset veryfast -tune zerolatency", camera
    )
    ffmpeg(CLIP / "ir.mp4", "-s 640x512 -pix_fmt gray14le -vf format=gray14le -c:v rawvideo", ir)
    return ["--camera", camera, "--ir", ir]
