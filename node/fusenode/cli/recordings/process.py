"""`fusenode process`."""

import logging
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from fusenode.cli import options
from fusenode.cli.groups import with_groups
from fusenode.cli.recordings import playing
from fusenode.core.errors import InputError
from fusenode.core.progress import stage_progress

if TYPE_CHECKING:
    from fusenode.runtime.offline.job import Job

log = logging.getLogger(__name__)


@with_groups(bag_topics=playing.bag_topics, fusion=options.fusion_table)
def process(
    recordings: Annotated[list[Path], Argument(help=playing.RECORDING_HELP)],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FOLDER", help="Each recording gets a folder here.")
    ],
    overwrite: options.Overwrite = False,
    as_recorded: Annotated[
        bool, Option("--as-recorded", help="Repeat the live run exactly, skipped frames and all.")
    ] = False,
    variance: Annotated[bool, Option("--variance", help="Write fused/variance too.")] = False,
    jobs: Annotated[
        int | None, Option(min=1, metavar="N", help="Recordings at once; one per core by default.")
    ] = None,
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Run on this Dask cluster, which must see the same files."),
    ] = None,
    start: playing.Start = 0,
    end: playing.End = None,
    launch: playing.LaunchFile = None,
    model: options.Models = None,
    *,
    bag_topics: dict[str, str],
    fusion: dict[str, Any],
) -> None:
    """Run the workers over recordings, skipping nothing. Run it again to resume."""
    from fusenode.runtime.offline.job import Job, Settings
    from fusenode.runtime.planning.launch import Launch
    from fusenode.runtime.planning.launch_file import checked, find_launch_file, merged

    if output.suffix.lower() in (".mp4", ".mcap", ".jsonl") and not output.is_dir():
        raise InputError(f"-o takes a folder, not {output}; the video and the rest go into it")
    given = {"models": options.absolute(model), "fusion": fusion}
    checked(Launch, merged({}, given))  # once, and not for each recording
    launch_file = find_launch_file(launch).absolute() if launch else None
    settings = Settings(launch_file, given, bag_topics, start, end, as_recorded, variance)
    batch = [
        Job(path, (output / path.stem).absolute(), settings)
        for path in dict.fromkeys(path.absolute() for path in recordings)
    ]
    folder, count = Counter(job.folder for job in batch).most_common(1)[0]
    if count > 1:
        raise InputError(f"several recordings would share {folder}; process them into two folders")
    done: list[Job] = []
    left: list[Job] = []
    for job in batch:
        (done if not overwrite and job.is_done() else left).append(job)
    if done:
        log.info("%d of %d are already done", len(done), len(batch))
    for job in done:
        print(output / job.folder.name, flush=True)
    failures = _work_through(left, output, jobs, scheduler)
    raise Exit(1 if failures else 0)


def _work_through(
    batch: list["Job"], output: Path, count: int | None, scheduler: str | None
) -> int:
    """Runs the jobs, prints the folder of each that succeeds, and returns how many failed."""
    from fusenode.runtime.offline.batch import on_cluster, on_cores, usable_cores
    from fusewire.local.pool import keep_freed_memory

    failures = 0
    with stage_progress(lines=False) as progress:
        if scheduler and batch:
            outcomes = on_cluster(batch, scheduler)
        elif len(batch) == 1:
            from fusenode.runtime.offline.processing import run_job

            keep_freed_memory()
            problem = run_job(batch[0], lambda x: progress("processing", round(x * 1000), 1000))
            outcomes = iter([(batch[0], problem)])
        else:
            outcomes = on_cores(batch, count or usable_cores())
        for number, (job, problem) in enumerate(outcomes, 1):
            progress("processing", number, len(batch))
            if problem:
                failures += 1
                log.error("%s", problem)
            else:
                print(output / job.folder.name, flush=True)
    return failures
