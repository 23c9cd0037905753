"""Writes one release's stored files, and its results for them: see README.md."""

import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import av
import cv2
import msgpack
import numpy as np
import soxr
from scipy.spatial.transform import Rotation

from fusenode import Cloud, read_examples
from fusenode.objects import train_objects
from fusenode.objects.hough_forest.parameters import ForestTrainingParameters
from testbed.harness import Node, take, texture, until
from tests.activity import scenes
from tests.objects import things
from tests.stored.readings import READINGS, output_of, plain_frames, process_job

HERE = Path(__file__).parent
RATE_HZ, FRAME_HZ = 16_000, 25
# The demo's synthetic voice says one of these every 5 s.
VOICE = HERE.parents[1] / "launch" / "demo" / "speech.ogg"
SAID = ("follow the walker", "slow down", "show the deer", "start recording")


def write_picture(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), pixels)


def face(opening_px):
    pixels = np.full((128, 128), 70, np.uint8)
    cv2.ellipse(pixels, (64, 66), (34, 46), 0, 0, 360, 185, cv2.FILLED)
    for x in (49, 79):
        cv2.ellipse(pixels, (x, 54), (10, 5), 0, 0, 360, 90, cv2.FILLED)
        cv2.circle(pixels, (x, 54), 3, 30, cv2.FILLED)
        cv2.line(pixels, (x - 9, 45), (x + 9, 45), 80, 2)
    cv2.line(pixels, (64, 52), (64, 70), 220, 4)
    cv2.ellipse(pixels, (64, 75), (8, 2), 0, 0, 360, 110, cv2.FILLED)
    cv2.ellipse(pixels, (64, 90), (13, 2 + opening_px), 0, 0, 360, 80, cv2.FILLED)
    return cv2.GaussianBlur(pixels, (0, 0), 1.5)


def write_talk(path, speech, pace, noise):
    """A drawn face whose mouth opens with the voice's loudness."""
    speech = soxr.resample(speech, RATE_HZ * pace, RATE_HZ)
    blocks = np.resize(speech, (len(speech) * FRAME_HZ // RATE_HZ, RATE_HZ // FRAME_HZ))
    loudness = blocks.std(1) / blocks.std(1).max()
    hiss = np.random.default_rng(round(pace * 1000)).normal(0, noise, blocks.size)
    samples = ((blocks.ravel() + hiss) * 32767).astype(np.int16)
    with av.open(path, "w") as container:
        video = container.add_stream("libx264", FRAME_HZ, width=128, height=128)
        audio = container.add_stream("flac", RATE_HZ, layout="mono")
        for level in loudness:
            frame = av.VideoFrame.from_ndarray(face(round(6 * level**0.5)), "gray")
            container.mux(video.encode(frame))
        sound = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
        sound.sample_rate, sound.pts = RATE_HZ, 0
        container.mux([*video.encode(), *audio.encode(sound), *audio.encode()])


def write_speech(folder, data):
    with av.open(VOICE) as container:
        voice = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    speeches = soxr.resample(voice, 48_000, RATE_HZ)
    speeches = [speeches[5 * RATE_HZ * n :][: 3 * RATE_HZ] for n in range(len(SAID))]
    rows = ["file\ttranscript"]
    for phrase, speech in zip(SAID, speeches, strict=True):
        for pace in np.linspace(0.93, 1.07, 6):
            write_talk(data / f"{len(rows)}.mkv", speech, pace, 0.0003)
            rows.append(f"{len(rows)}.mkv\t{phrase}")
    (data / "labels.tsv").write_text("\n".join(rows))
    (grammar := data / "commands.txt").write_text("\n".join(SAID))
    write_talk(folder / "inputs/said.mkv", speeches[0], 1.01, 0.0003)
    write_talk(folder / "inputs/said-in-noise.mkv", speeches[3], 0.99, 0.02)
    train = "train", "speech", data, "--grammar", grammar, "-o"
    output_of(folder, *train, "models/speech-trained")
    output_of(folder, *train, "models/speech-learned", "--unlabelled")


def cart(seed):
    """One of a category: each has its own proportions and colours."""
    random = np.random.default_rng(seed)
    pixels = cv2.resize(things.clutter(seed), (64, 48), interpolation=cv2.INTER_AREA) // 3 + 80
    left, right, top = random.integers((5, 53, 10), (11, 59, 15))
    cv2.rectangle(pixels, (left, top), (right, 32), random.integers(190, 256, 3).tolist(), -1)
    for x in (left + 10, right - 10):
        cv2.circle(pixels, (x, 34), 7, (15, 15, 15), cv2.FILLED, cv2.LINE_AA)
    return pixels


def write_objects(folder, data):
    for label, seed in (("disc", 1), ("badge", 2)):
        write_picture(data / f"views/{label}/0.png", things.thing(seed))
    (data / "views/views.csv").write_text("file,view_deg\ndisc/0.png,30\nbadge/0.png,\n")
    scene = things.placed(things.clutter(), things.thing(1), 90, 100, 25, 1.2)
    write_picture(folder / "inputs/views.png", things.placed(scene, things.thing(2), 240, 150))

    for seed in range(192):
        write_picture(data / f"kinds/cart/{seed}.png", cart(seed))
    for seed in range(300, 324):
        write_picture(data / f"kinds/_background/{seed}.png", things.clutter(seed)[:96, :128])
    scene = things.clutter(500)[:120, :160] // 3 + 80
    scene[40:88, 50:114] = cart(500)
    write_picture(folder / "inputs/kinds.png", scene)

    rows = ["file,label,x,y,w,h"]
    for seed in range(8):
        pixels, box = things.desk(seed)
        write_picture(data / f"patches/frames/{seed}.png", pixels)
        rows.append(",".join(map(str, (f"frames/{seed}.png", "pebble", *box))))
    (data / "patches/boxes.csv").write_text("\n".join(rows))
    write_picture(folder / "inputs/patches.png", things.desk(100)[0])

    (data / "shapes").mkdir()
    things.write_ply(data / "shapes/lump.ply", *things.lump())
    points = Rotation.from_rotvec([1, 2, -0.5]).apply(Cloud.from_mesh(*things.lump()).points)
    write_picture(folder / "inputs/depth.png", things.depth_of(points + np.array([0.01, 0, 0.6])))
    for form in ("views", "kinds", "shapes"):
        options = "-o", f"models/objects-{form}", "--backbone", "none"
        output_of(folder, "train", "objects", data / form, *options)
    few_trees = ForestTrainingParameters(trees=4)  # the usual 32 take 7 MB
    with mock.patch("fusenode.objects.hough_forest.learning.FOREST_TRAINING", few_trees):
        train_objects(*read_examples(data / "patches")).save(folder / "models/objects-patches")


def write_activity(folder, data):
    for label in scenes.ACTIVITIES:
        for seed in range(4):
            scenes.write_clip(data / "clips" / label / f"{seed}.mkv", label, seed)
    scenes.write_clip(folder / "inputs/activity-known.mkv", "cooking", 20, 1.5)
    scenes.write_clip(folder / "inputs/activity-strange.mkv", scenes.STRANGE, 20, 1.5)
    options = ["--no-cache"]
    for modality, backbone in scenes.backbones()._asdict().items():
        (data / f"{modality}.onnx").write_bytes(backbone.graph)
        options += [f"--{modality}-backbone", data / f"{modality}.onnx"]
    output_of(folder, "train", "activity", data / "clips", "-o", "models/activity", *options)


def pair():
    """The IR camera sees the middle of the visible picture."""
    visible = cv2.cvtColor(things.clutter(7), cv2.COLOR_BGR2GRAY)
    return visible, cv2.resize(~visible[20:212, 40:296], (160, 120), interpolation=cv2.INTER_AREA)


def write_calibrations(folder, data):
    spots = np.full((120, 160), 20, np.uint8)
    for centre in ((25, 20), (130, 25), (80, 55), (20, 95), (135, 100)):
        cv2.circle(spots, centre, 4, 250, cv2.FILLED)
    write_picture(folder / "inputs/spots.png", spots)
    write_picture(folder / "inputs/blank.png", np.zeros((240, 320), np.uint8))
    write_picture(visible := folder / "inputs/visible.png", pair()[0])
    write_picture(ir := data / "ir.png", pair()[1])
    (folder / "visible.raw").write_bytes(pair()[0].tobytes())
    (data / "points.csv").write_text(
        "visible_x,visible_y,ir_x,ir_y\n56,36,10,10\n280,36,150,10\n168,196,80,110\n"
    )
    lenses = []
    for camera, width, distortion in (("visible", 320, [-0.2, 0.05, 0, 0]), ("ir", 160, [0.1] * 4)):
        matrix = np.array([[width, 0, width / 2], [0, width, width * 3 / 8], [0, 0, 1]])
        file = cv2.FileStorage(str(data / f"{camera}.yaml"), cv2.FILE_STORAGE_WRITE)
        file.write("camera_matrix", matrix)
        file.write("distortion_coefficients", np.array([distortion]))
        file.write("fisheye_model", int(camera == "ir"))
        file.release()
        lenses += [f"--{camera}-lens", data / f"{camera}.yaml"]
    points = ["--points", data / "points.csv"]
    (folder / "calibrations").mkdir()
    for name, options in {"found": [], "points": points, "lenses": points + lenses}.items():
        files = "-o", f"calibrations/{name}.json", "--overlay", data / "overlay.png"
        output_of(folder, "calibrate", visible, ir, *files, *options)


def write_recordings(folder, data):
    """The whole one has H.264 packets, the split one JPEG packets, and the joined one pixels."""
    write_picture(data / "reference.png", texture(1, (96, 72)))
    calibration = {"version": 1, "ir_to_visible": [[-2, 0, 90], [0, 2, 6], [0, 0, 1]]}
    (data / "calibration.json").write_text(json.dumps(calibration))
    shutil.copy(HERE / "launch/stored_parts.py", data)
    ffmpeg = "ffmpeg -v error -re -f lavfi -i testsrc=s=96x72:r=10"
    h264 = f"{ffmpeg} -pix_fmt yuv420p -c:v libx264 -tune zerolatency -g 5 -f h264 -"
    cameras = {
        "whole": f"command = '{h264}', format = 'h264'",
        "split": f"command = '{ffmpeg} -f mjpeg -', format = 'mjpeg'",
        "joined": "source = 'sim', size = '96x72', rate_hz = 5",
    }
    for name, camera in cameras.items():
        # In an average, the IR is strong enough to show whether its calibration was applied.
        method = "reference = 'reference.png'" if name == "whole" else "method = 'average'"
        (data / f"{name}.toml").write_text(f"""
            state = "state"
            camera = {{ {camera} }}
            ir = {{ source = "sim", size = "40x30", rate_hz = 9 }}
            mic = {{ source = "sim", rate_hz = 8000 }}
            fusion = {{ calibration = "calibration.json", align = false, {method} }}
            sources.options.use = "stored_parts:Options"
            workers.hottest = {{ use = "stored_parts:Hottest", label = "hot" }}
        """)
    (recordings := folder / "recordings").mkdir()
    with (data / "split.toml").open("a") as file:
        file.write("record.split_s = 0.7")
    for name in ("whole", "split"):
        options = "--duration", 2, "--record", recordings / f"{name}.mcap"
        output_of(data, "run", f"{name}.toml", *options)
    with Node("run", data / "joined.toml") as node, node.subscribe("fused/image") as frames:
        take(frames, 10)
        options = "--duration", 3, "--compression", "zstd", "--endpoint", node.endpoint
        output_of(recordings, "record", "-o", "joined.mcap", *options)
    process_job(folder)

    with Node("run", data / "whole.toml") as node:
        topics = "ir/image", "mic/audio", "packets/camera/image", "fused/image", "fused/variance"
        topics += "hottest/hypothesis", "beat/event", "options/state"
        frames = [plain_frames(node.endpoint, topic) for topic in topics]
    (folder / "frames.msgpack").write_bytes(msgpack.packb(frames))


def write_state(folder, data):
    for name, pixels in zip(("visible", "ir"), pair(), strict=True):
        (folder / f"now-{name}.raw").write_bytes(pixels.tobytes())
    with Node("run", "remembering.toml", cwd=folder) as node:
        with node.subscribe("fused/image") as frames:
            until(frames, lambda frame: frame.meta["alignment_revision"])
            take(frames, 30)
        node.press_ctrl_c()
        node.finish()


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(release):
    destination = HERE / "releases" / release
    destination.mkdir(parents=True)  # a release's folder is never written again
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "files")
        shutil.copytree(HERE / "launch", folder)
        (folder / "inputs").mkdir()
        for write in (
            write_speech,
            write_objects,
            write_activity,
            write_calibrations,
            write_recordings,
            write_state,
        ):
            print(write.__name__, flush=True)
            (data := Path(scratch, write.__name__)).mkdir()
            write(folder, data)
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        # The archive keeps the files' times, which a job's receipt depends on.
        with tarfile.open(destination / "files.tar.xz", "w:xz") as archive:
            archive.add(folder, ".", filter=_anonymous)
        lines = [f'"{name}": {json.dumps(read(folder))}' for name, read in READINGS.items()]
    (destination / "results.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(sys.argv[1])
