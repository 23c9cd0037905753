"""`fusenode run` and `fusenode demo`."""

import tempfile
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from fusenode.cli import options
from fusenode.cli.groups import with_groups
from fusenode.recognizers.objects import commands as objects

Source = Annotated[
    str | None, Option(metavar="SRC", help="A device, a URL, a media file or an image folder.")
]
Size = Annotated[str | None, Option(metavar="WxH", help="The size to ask the device for.")]
Rate = Annotated[
    float | None, Option(metavar="HZ", help="The rate of a device, image files or a bare stream.")
]

_DEMO_CLIPS_MB = 50


def demo(
    duration: options.Duration = None,
    port: options.Port = None,
    endpoint: options.Endpoint = None,
    allow_user: options.AllowUser = None,
) -> None:
    """Show fusion, objects, speech and alarms on a simulated rig. Needs no hardware or network."""
    from fusenode.runtime.planning.launch_file import SHIPPED

    given: dict[str, Any] = {"duration_s": duration, "endpoint": endpoint, "viewer": {"port": port}}
    with tempfile.TemporaryDirectory(prefix="fusenode-demo-") as folder:
        given["clips"] = {"folder": f"{folder}/clips", "max_total_mb": _DEMO_CLIPS_MB}
        _supervise(SHIPPED / "demo.toml", given | {"users": allow_user})


@with_groups(node=options.node_table, thermal=options.thermal_table, fusion=options.fusion_table)
def run(
    launch: Annotated[
        str | None,
        Argument(metavar="[LAUNCH.toml]", help="A launch file. Options override what it says."),
    ] = None,
    camera: Source = None,
    ir: Source = None,
    mic: Annotated[
        str | None, Option(metavar="SRC", help="A device or 'default', a URL or a media file.")
    ] = None,
    objects_from: objects.Source = None,
    max_angle: objects.MaxAngle = None,
    intrinsics: objects.Intrinsics = None,
    record: Annotated[
        Path | None, Option(metavar="FILE.mcap", help="Record the inputs and the hypotheses.")
    ] = None,
    record_fused: Annotated[
        bool, Option("--record-fused", help="Record fused frames too.")
    ] = False,
    overwrite: options.Overwrite = False,
    duration: options.Duration = None,
    camera_size: Size = None,
    camera_rate: Rate = None,
    camera_format: Annotated[
        str | None, Option(metavar="FOURCC", help="The format to ask for, such as MJPG.")
    ] = None,
    camera_exposure: Annotated[float | None, Option(metavar="MS", help="A fixed exposure.")] = None,
    camera_bits: options.CameraBits = None,
    ir_size: Size = None,
    ir_rate: Rate = None,
    mic_channels: Annotated[
        str | None, Option(metavar="0,1", help="The channels to keep, counted from 0.")
    ] = None,
    listen: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="Also serve other machines whose keys are allowed."),
    ] = None,
    insecure: Annotated[
        bool, Option("--insecure", help="Use no keys, so anybody may watch and publish.")
    ] = False,
    host: Annotated[
        str | None, Option(metavar="NAME", help="Which of the launch file's hosts this is.")
    ] = None,
    check: Annotated[
        bool, Option("--check", help="Check the settings and list the parts, but start nothing.")
    ] = False,
    *,
    node: dict[str, Any],
    thermal: dict[str, Any],
    fusion: dict[str, Any],
) -> None:
    """Run the node on devices, streams or files. A run on files ends by itself."""
    from fusenode.capture.source_types import absolute_source
    from fusenode.core.secrets import has_reference
    from fusenode.runtime.planning.launch_file import find_launch_file
    from fusewire import topics

    def here(source: str | None) -> str | None:
        """A path on the command line starts at the current folder. A secret is not a path."""
        return absolute_source(source, Path()) if source and not has_reference(source) else source

    given = node | {
        "duration_s": duration,
        "listen": listen,
        "insecure": insecure or None,
        "objects": {"topic": objects_from, "max_angle_deg": max_angle, "intrinsics": intrinsics},
        "record": {
            "path": record and str(record.absolute()),
            "topics": [topics.FUSED] if record_fused else None,
            "overwrite": overwrite or None,
        },
        "camera": {
            "source": here(camera),
            "size": camera_size,
            "rate_hz": camera_rate,
            "format": camera_format,
            "exposure_ms": camera_exposure,
            "bits": camera_bits,
        },
        "ir": {"source": here(ir), "size": ir_size, "rate_hz": ir_rate, **thermal},
        "mic": {"source": here(mic), "channels": mic_channels},
        "fusion": fusion,
    }
    _supervise(find_launch_file(launch) if launch else None, given, host, only_check=check)


def _supervise(
    path: Path | None, given: dict[str, Any], host: str | None = None, *, only_check: bool = False
) -> None:
    from fusenode.runtime.planning.checking import check
    from fusenode.runtime.planning.launch_file import read_launch
    from fusenode.runtime.planning.plan import plan
    from fusenode.runtime.supervising.supervisor import Supervisor
    from fusenode.runtime.supervising.systemd import is_service

    folder = (path.parent if path else Path()).absolute()
    launch, file_name = read_launch(path, given), path.name if path else ""
    planned = plan(launch, folder, host, is_service=is_service(), file_name=file_name)
    if only_check:
        print(*check(planned), sep="\n")
        return
    supervisor = Supervisor(planned)
    options.on_interrupt(supervisor.interrupt)
    raise Exit(0 if supervisor.run() else 1)
