"""Runs a pretrained detector on files, which it pairs, aligns and fuses as `fusenode fuse` does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fusenode.capture.files.inputs import FileInput, holds_both_cameras, open_input
from fusenode.capture.files.pairs import Pair, Pairs, read_inputs
from fusenode.capture.files.stills.folders import list_images
from fusenode.capture.files.stills.names import partners
from fusenode.capture.source_types import is_still
from fusenode.core.arrays import Pixels
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock
from fusenode.core.sensors import USUAL_STREAMS
from fusenode.imaging.calibration import Calibration
from fusenode.imaging.stills import write_image
from fusenode.objects.detection import ObjectsHypothesis
from fusenode.objects.detector.finder import Detector
from fusenode.objects.detector.gaps import TrackedFrame, with_gaps_filled
from fusenode.objects.detector.moment import Moment
from fusenode.objects.detector.parameters import WATCH
from fusenode.objects.detector.watcher import Watcher
from fusenode.objects.drawing import annotated
from fusenode.recognizers.objects.moments import MomentMaker
from fusenode.recognizers.objects.recognition import FileHypothesis, drawing_name
from fusenode.workers.imagers import ImagerSettings
from fusewire import Image, topics

FILE_EFFORT = 1.6  # a file need not keep up with a camera, so it gets four times the live effort


@dataclass(frozen=True)
class Pairing:
    """How to read the thermal camera's files. The fields are the options of `recognize`."""

    ir: Path | None = None
    thermal: bool = False
    calibration: Path | None = None
    align: bool = True

    def partners_of(self, files: Sequence[Path]) -> dict[Path, Path | None]:
        """Returns each file's thermal source. Raises InputError if a file has none."""
        if self.ir and self.thermal:
            raise InputError("--thermal says that FILE is thermal too; leave it or --ir out")
        if self.ir and self.ir.is_dir() and all(map(is_still, files)):
            offered = list_images(self.ir)
            namesakes = [each for each in offered if each.stem in {file.stem for file in files}]
            chosen = namesakes if len(namesakes) == len(files) else offered
            return dict(zip(files, partners(files, chosen), strict=True))
        if self.ir and len(files) > 1:
            raise InputError("several files need stills and a folder as --ir; name one at a time")
        return dict.fromkeys(files, self.ir)


def detect_in_file(
    detector: Detector,
    file: Path,
    pairing: Pairing,
    threshold: float | None = None,
    annotate: Path | None = None,
) -> Iterator[ObjectsHypothesis]:
    """Searches each still by itself, or tracks through a video. Raises InputError for bad files.

    Without a `threshold`, a still also lists unlikely objects, but they are not drawn.
    """
    pairs, watcher = read_pairs(file, pairing), Watcher(detector, threshold, FILE_EFFORT)

    def frame_of(moment: Moment) -> TrackedFrame[tuple[int, Pixels | None]]:
        found = watcher.update(moment) if pairs.from_video else detector.find(moment, threshold)
        shown = moment.cut([*moment.pictures][-1], moment.view, moment.size) if annotate else None
        return TrackedFrame(found, watcher.hidden, (moment.stamp_ns * pairs.from_video, shown))

    frames = with_gaps_filled(map(frame_of, moments_of(pairs, pairing)))
    for number, (found, _, (stamp_ns, shown)) in enumerate(frames):
        own_file = pairs.paths[number] if pairs.paths else file
        if annotate and shown is not None:
            name = drawing_name(own_file, None if pairs.paths else number)
            sure = [
                e for e in found if e.track or threshold is not None or e.score >= WATCH.threshold
            ]
            write_image(annotate / name, annotated(shown, sure))
        yield FileHypothesis.of(ObjectsHypothesis.of_frame(found, number, stamp_ns), own_file)


def read_pairs(file: Path, pairing: Pairing) -> Pairs:
    """A source of 16-bit grey pictures is a thermal camera's, unless it has a partner."""
    camera, thermal = FileInput(str(file), "camera"), FileInput(str(pairing.ir or file), "thermal")
    if pairing.ir or holds_both_cameras(str(file)):
        return read_inputs([camera, thermal])
    first = next(iter(open_input(thermal, None).read(Clock())), None)
    is_thermal = pairing.thermal or (first and first.data.ndim == 2 and first.data.itemsize == 2)
    return read_inputs([thermal if is_thermal else camera])


def moments_of(pairs: Pairs, pairing: Pairing) -> Iterator[Moment]:
    kinds = [*pairs.kinds, "fused"] if pairs.kinds[1:] else pairs.kinds
    streams, maker = [USUAL_STREAMS[kind] for kind in kinds], None
    for pair, frames, calibration in _frames_of(pairs, pairing):
        if not (maker and pairs.from_video):  # a tone curve must not carry over to another scene
            maker = MomentMaker(streams, {})
        maker.calibrations[USUAL_STREAMS["thermal"].name] = calibration
        yield maker.make(pair.frames.stamp_ns, frames)


def _frames_of(
    pairs: Pairs, pairing: Pairing
) -> Iterator[tuple[Pair, Sequence[Image | None], Calibration | None]]:
    if not pairs.kinds[1:]:
        yield from ((pair, pair.frames.others, None) for pair in pairs)
        return
    from fusenode.workers.file_fusion import fuse_pairs  # late, as it loads the fusion kernels

    ir, given = USUAL_STREAMS["thermal"], str(pairing.calibration) if pairing.calibration else None
    for pair, result in fuse_pairs(pairs, [ImagerSettings(ir.name, ir.kind, given, pairing.align)]):
        fused = Image(topics.FUSED, result.image, pair.frames.stamp_ns)
        yield pair, [*pair.frames.frames, fused], pair.calibration
