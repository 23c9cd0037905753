"""Times each command and entry point, start-up included, for the table in docs/methods/speed.md.

Each runs on a small input and on ten times as much, after a first round that compiles and fetches.
"""

import argparse
import csv
import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import DATA, FUSENODE, GRAMMAR, REPOSITORY, ffmpeg, free_endpoint, running

IN_PYTHON = {
    "`ImageFusion.update`": (
        "30 frames",
        "f, c = fusenode.ImageFusion(), [cv2.VideoCapture(n) for n in ('visible.mp4', 'ir.mp4')]\n"
        "while (v := c[0].read()[1]) is not None: f.update(v, c[1].read()[1]).image",
    ),
    "`calibrate`": (
        "1 pair",
        "sides = ([cv2.imread(p) for p in sorted(glob(n))] for n in ('visible/*', 'ir/*'))\n"
        "fusenode.calibrate(list(zip(*sides)))",
    ),
    "`ObjectFinder.find`": (
        "12 pictures",
        "f = fusenode.ObjectFinder('objects')\nfor p in glob('things/*/*'): f.find(cv2.imread(p))",
    ),
    "`recognize_speech`": (
        "6 clips",
        "r = fusenode.SpeechRecognizer('english')\n"
        "for p in glob('said/*.mp4'): list(fusenode.recognize_speech(r, p))",
    ),
    "`recognize_activity`": (
        "1 clip",
        "m = fusenode.ActivityModel.load('activity')\n"
        "for p in glob('done/*/*'): list(fusenode.recognize_activity(m, p))",
    ),
}
# Each command's label, its small input, and its words. Later ones use what earlier ones made.
COMMANDS = [
    ("`fuse`, a still", "640x480", "fuse visible.png ir.png -o fused.png"),
    ("`fuse`, a video", "30 frames", "fuse visible.mp4 ir.mp4 -o fused.mp4"),
    ("`calibrate`", "1 pair", "calibrate visible ir -o rig.json"),
    ("`run --record`", "1 s", "run --camera visible.mp4 --ir ir.mp4 --record rig.mcap --overwrite"),
    ("`replay --rate max`", "1 s", "replay rig.mcap --rate max"),
    ("`process`", "1 s", "process rig.mcap -o out --overwrite"),
    ("`process`, many", "2 recordings of 1 s", "process many/*.mcap -o out --overwrite"),
    ("`train objects`", "1 object", "train objects things -o objects"),
    ("`recognize`, objects", "12 pictures", "recognize objects things/*/*"),
    ("`evaluate`, objects", "12 pictures", "evaluate objects things"),
    ("`hierarchy`", "1 object", "hierarchy objects -o layers.png"),
    ("`train speech --grammar`", "10 phrases", "train speech --grammar phrases.txt -o phrases"),
    (
        "`train speech --unlabelled`",
        "6 clips",
        f"train speech said --unlabelled --grammar {GRAMMAR} -o english",
    ),
    ("`train speech`, labelled", "60 digits", "train speech digits -o counting"),
    ("`recognize`, speech", "6 clips", "recognize english said/*.mp4"),
    ("`evaluate`, speech", "6 clips", "evaluate english said"),
    ("`train activity`", "6 clips", "train activity activities -o activity --no-cache"),
    ("`recognize`, activity", "1 clip", "recognize activity done/*/*"),
    ("`evaluate`, activity", "1 clip", "evaluate activity done"),
]


def copy(files, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copy(file, folder)


def copy_labelled(source, count, folder):
    """Evenly from the training clips."""
    with (source / "labels.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["split"] == "train"]
    rows = rows[:: len(rows) // count][:count]
    copy((source / row["file"] for row in rows), folder)
    lines = [f"{Path(row['file']).name}\t{row['transcript']}\n" for row in rows]
    (folder / "labels.tsv").write_text("".join(["file\ttranscript\n", *lines]))
    return [row["transcript"] for row in rows]


def lay_out(folder, times):
    for side in ("visible", "ir"):
        clip = DATA / f"visible-ir/m3svd-stairs/{side}.mp4"
        (folder / side).mkdir(parents=True)
        ffmpeg(
            clip,
            f"-vf loop=9:300,setpts=N/30/TB -r 30 -frames {30 * times}",
            folder / f"{side}.mp4",
        )
        ffmpeg(clip, f"-vf scale=iw*{times**0.5}:-1 -frames 1", folder / f"{side}.png")
        ffmpeg(clip, f"-vf framestep=5 -fps_mode vfr -frames {times}", folder / side / "%d.png")
    for thing in sorted((DATA / "objects/coil-20/train").iterdir())[:times]:
        copy(thing.iterdir(), folder / "things" / thing.name)
    copy_labelled(DATA / "av-speech/fsdd", 60 * times, folder / "digits")
    phrases = copy_labelled(DATA / "av-speech/grid-s1", 10 * times, folder / "phrases-said")
    (folder / "phrases.txt").write_text("\n".join(phrases))
    copy_labelled(DATA / "av-speech/grid-s1", 6 * times, folder / "said")
    activities = DATA / "av-activity/ucf101-av"
    for label in sorted((activities / "train").iterdir())[: max(times, 2)]:
        clips = sorted(label.iterdir())
        copy(clips if times > 1 else [*clips[:2], clips[-1]], folder / "activities" / label.name)
    for label in sorted((activities / "test").iterdir())[:times]:
        copy([min(label.iterdir())], folder / "done" / label.name)


def seconds(command, folder):
    began_s = time.perf_counter()
    result = subprocess.run(
        command, shell=isinstance(command, str), cwd=folder, capture_output=True
    )
    if result.returncode:
        sys.exit(f"{command}: {result.stderr.decode()}")
    return time.perf_counter() - began_s


def time_all(folder, one_second, times):
    for _, _, words in COMMANDS:
        if "many/" in words and not (folder / "many").exists():
            (folder / "many").mkdir()
            for number in range(2 * times):
                (folder / f"many/{number}.mcap").symlink_to(one_second)
        yield seconds(f"{FUSENODE} {words}", folder)
    for _, code in IN_PYTHON.values():
        yield seconds(
            [sys.executable, "-c", f"import cv2, fusenode\nfrom glob import glob\n{code}"], folder
        )


def instant_ones(folder):
    """The best of five."""
    commands = (
        "--help",
        "run webcam-lepton --check",
        "devices",
        "keys",
        "topics",
        "top",
        "echo node/health -n 1",
    )
    with running(FUSENODE, "run", "--mic", "sim", stderr=subprocess.DEVNULL):
        imports = "import fusewire", "from fusewire import Subscriber", "import fusenode"
        for words in (*imports, *commands):
            command = [sys.executable, "-c", words] if "import" in words else f"{FUSENODE} {words}"
            yield f"| `{words}` | | {min(seconds(command, folder) for _ in range(5)):.2f} | |"


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as name:
        os.environ.update(
            FUSENODE_ENDPOINT=free_endpoint(), FUSENODE_KEYS=name, XDG_CACHE_HOME=name
        )
        os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
        rows = ["| | Small input | Seconds | Ten times the input |", "| --- | --- | --- | --- |"]
        rows += instant_ones(name)
        columns = []
        for folder, times in (
            (Path(name, "first"), 1),
            (Path(name, "small"), 1),
            (Path(name, "large"), 10),
        ):
            lay_out(folder, times)
            columns.append(list(time_all(folder, Path(name, "first/rig.mcap"), times)))
    labels = itertools.chain(
        (command[:2] for command in COMMANDS),
        ((f"Python: {label}", size) for label, (size, _) in IN_PYTHON.items()),
    )
    for (label, size), small_s, large_s in zip(labels, *columns[1:], strict=True):
        rows.append(f"| {label} | {size} | {small_s:.1f} | {large_s:.1f} |")
    print(table := "\n".join(rows))
    page = REPOSITORY / "docs/methods/speed.md"
    page.write_text(
        re.sub(
            r"(?s)(<!-- figures -->\n).*(\n<!-- end -->)", rf"\g<1>{table}\g<2>", page.read_text()
        )
    )


if __name__ == "__main__":
    main()
