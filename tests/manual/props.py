"""The files and names that each page's examples take for granted."""

import itertools
import re
import shutil
from pathlib import Path

import cv2
import numpy as np

from fusenode.capture.scene import Scene
from fusenode.imaging.calibration import Calibration
from fusenode.recognizers.activity.backbones import DEFAULT_AUDIO, DEFAULT_VIDEO
from fusenode.recognizers.speech.labels import read_labels
from fusenode.runtime.planning.launch_file import SHIPPED
from fusewire.ros import cdr
from testbed import flir_files
from testbed.harness import write_images, write_video
from testbed.needs import REPOSITORY, shared_data
from tests.activity.scenes import ACTIVITIES, STRANGE, write_clip
from tests.activity.scenes import model as activity_model
from tests.activity.toy_networks import write_whisper, write_xclip
from tests.capture.bags import write_bag
from tests.capture.files.videos import ffmpeg
from tests.manual.pages import blocks
from tests.objects.detector.toys import toy_model
from tests.objects.things import depth_of, lump, placed, thing, write_ply
from tests.recording.recordings import record, rig


def sights():
    scene = Scene((320, 240))
    visible, ir = ([look(2 + n / 30) for n in range(3)] for look in (scene.visible, scene.ir))
    write_images(Path(), {"visible.jpg": visible[0], "ir.png": ir[0]})
    for name, frames in ("visible", visible), ("ir", ir):
        write_images(Path(name), {f"{n}.png": frame for n, frame in enumerate(frames)})
        write_video(Path(f"{name}.mkv"), frames).rename(f"{name}.mp4")
    Path("rig.toml").write_text("camera.source = 'sim'")
    Path("examples").symlink_to(REPOSITORY / "examples")
    return {"visible": visible[0], "ir": ir[0], "raw": bytes(256 * 384 * 2)}


def further_imagers():
    names = sights()
    Calibration(np.eye(3)).save("nir.json")
    return names | {"nir": names["visible"], "side": names["ir"]}


def thermal_files():
    names = sights()
    counts = flir_files.counts_of(np.linspace(10, 40, 4800).reshape(60, 80))
    Path("FLIR0001.jpg").write_bytes(
        flir_files.jpeg(counts, photo=names["visible"], placement=(1, 0, 0))
    )
    cv2.imwritemulti("stack.tif", [counts] * 2)
    shutil.copytree("visible", "nir")
    shutil.copytree("ir", "ir2")
    bands = {"W": names["visible"], "Z": names["visible"], "T": names["ir"]}
    write_images(Path("flight"), {f"DJI_0001_{band}.JPG": bands[band] for band in bands})
    return names


def bare_video():
    names = sights()
    ffmpeg("-i", "visible.mp4", "visible.h264")
    return names


def recordings():
    Path("day").mkdir()
    for name in ("dawn", "dusk"):
        record(f"day/{name}.mcap", rig(3))
    return {}


def things():
    pixels = placed(np.zeros((240, 320, 3), np.uint8), thing(0), 85, 85)
    for folder in ("data", "test-data"):
        Path(folder).mkdir()
        write_images(Path(folder, "cup"), {"0.png": thing(0)})
    write_images(Path(), {"photo.jpg": pixels})
    write_video(Path("clip.mkv"), [pixels] * 2).rename("clip.mp4")
    return {"pixels": pixels, "scene": pixels, "frame": pixels}


def shapes():
    vertices, triangles = lump()
    Path("meshes").mkdir()
    write_ply(Path("meshes/lump.ply"), vertices, triangles)
    write_ply(Path("scan.ply"), seen := vertices[vertices[:, 2] < 0] + [0, 0, 0.6])
    write_images(Path(), {"depth.png": depth_of(seen)})
    return things()


def bag():
    names = {"camera/image": "/camera/image_raw", "ir/image": "/thermal/image_raw"}
    entries = [(names.get(m.topic, "/audio"), *cdr.encode(m)[1:], m.stamp_ns) for m in rig(3)]
    write_bag(Path("drive"), entries)
    return {}


def spoken_clips():
    digits = shared_data("av-speech/fsdd/clips")
    Path("clips").mkdir()
    rows = ["file\ttranscript"]
    for (digit, word), take in itertools.product(enumerate(["zero", "one"]), range(5, 15)):
        shutil.copy(digits / (name := f"{digit}_george_{take}.flac"), "clips")
        rows.append(f"{name}\t{word}")
    Path("clips/labels.tsv").write_text("\n".join(rows))
    shutil.copy(digits / "9_george_5.flac", "cafe.flac")
    Path("commands.jsgf").write_text("#JSGF V1.0; grammar digits; public <digit> = zero | one;")
    return {}


def spoken_commands():
    said = read_labels(shared_data("av-speech/grid-s1"), "train")[:4]
    Path("clips").mkdir()
    for _, path, _ in said:
        shutil.copy(path, "clips")
    shutil.copy(said[0].path, "said.mp4")
    Path("commands.txt").write_text("\n".join(text for *_, text in said))
    return {}


def activity_clips():
    """Folders with the default backbones' names stand in for the large downloads."""
    write_xclip(DEFAULT_VIDEO)
    write_whisper(DEFAULT_AUDIO)
    for label, seed in itertools.product(list(ACTIVITIES)[:2], range(3)):
        write_clip(Path("test" if seed == 2 else "clips", label, f"{seed}.mkv"), label, seed, 1)
    shutil.copy(write_clip(Path("others/strange/0.mkv"), STRANGE, 0, 1), "clip.mp4")
    return {}


def models():
    shutil.copytree(SHIPPED / "demo/speech", "robot")
    shutil.copytree(SHIPPED / "demo/objects", "things")
    activity_model().save("activities")
    return sights()


def night_watch():
    """The guide's own launch file, on the simulator, with the demo's model and with no broker."""
    text = blocks(REPOSITORY / "docs/guides/night-watch.md", "toml")[0]
    assert len(text.splitlines()) < 30
    text = re.sub("source = .*", "source = 'sim'", text.partition("[mqtt]")[0])
    Path("watch.toml").write_text(text.replace("viewer = {}", "viewer.port = 0"))
    shutil.copytree(SHIPPED / "demo/objects", "watch-model")
    record("night.mcap", rig(3))
    return {}


def detector():
    toy_model().save("people")
    return sights()


_BY_PAGE = {
    "activity": activity_clips,
    "bags": bag,
    "files": bare_video,
    "fusing-files": thermal_files,
    "fusion": further_imagers,
    "inspection": thermal_files,
    "night-watch": night_watch,
    "objects": things,
    "objects-shapes": shapes,
    "objects-teaching": things,
    "people": detector,
    "recording": recordings,
    "speech": spoken_commands,
    "speech-training": spoken_clips,
    "subscribing": models,
}


def lay_out(page):
    """Writes the files into the working folder, and returns the names."""
    is_guide = "guides" in page.relative_to(REPOSITORY).parts  # method pages share their names
    return (_BY_PAGE.get(page.stem, sights) if is_guide else sights)()
