"""Shows a speech evaluation as a table and as a plot."""

from pathlib import Path

from fusenode.core.errors import InputError
from fusenode.recognizers.report import COLOURS, markdown_table
from fusenode.recognizers.speech.evaluation import CommandCounts, Results


def wer_table(results: Results) -> str:
    """Gives a Markdown table with a row for each noise level, and columns as the labels allow.

    "Rejected" counts the clips with no accepted command. It and the later columns are for the
    fused streams, if the model reads lips.
    """
    levels, columns = _columns(results)
    rows = []
    for place, snr_db in enumerate(levels):
        scores = results[snr_db, "fused" if "fused" in columns else "audio"]
        row = {"SNR": _name(snr_db)}
        if scores.words:
            row |= {f"{streams} WER": f"{rates[place]:.1f}%" for streams, rates in columns.items()}
        if scores.words or scores.commands.clips:
            row["rejected"] = str(scores.rejected)
        rows.append(row | _command_cells(scores.commands))
    return markdown_table(list(rows[0]), [list(row.values()) for row in rows])


def _command_cells(counts: CommandCounts) -> dict[str, str]:
    cells = {}
    if counts.clips:
        cells["intent right"] = f"{counts.right_intents / counts.clips:.1%}"
        cells["intent and slots right"] = f"{counts.understood / counts.clips:.1%}"
    if counts.other_clips:
        cells["other clips accepted"] = f"{counts.other_accepted} of {counts.other_clips}"
        counted = f"{counts.false_commands} in {counts.other_s / 60:.1f} min"
        cells["false commands an hour"] = f"{counts.false_per_hour:.1f} ({counted})"
    return cells


def plot_wer(results: Results, path: Path, title: str) -> None:
    from matplotlib.figure import Figure

    if not results[None, "audio"].words:
        raise InputError("--plot shows word errors, which need transcripts; add them, or drop it")
    levels, columns = _columns(results)
    figure = Figure((6, 4), dpi=150, layout="constrained")
    axes = figure.subplots()
    for streams, rates in columns.items():
        axes.plot(list(map(_name, levels)), rates, "o-", label=streams, color=COLOURS[streams])
    axes.set(title=title, xlabel="signal-to-noise ratio", ylabel="word error rate (%)", ylim=0)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path)


def _columns(results: Results) -> tuple[list[float | None], dict[str, list[float]]]:
    """Acoustic noise does not affect the video, so its one result is repeated at every level."""
    levels = list(dict.fromkeys(snr_db for snr_db, _ in results))
    present = sorted({streams for _, streams in results}, key=list(COLOURS).index)
    return levels, {
        streams: [results.get((db, streams), results[None, streams]).wer_percent for db in levels]
        for streams in present
    }


def _name(snr_db: float | None) -> str:
    return "clean" if snr_db is None else f"{snr_db:g} dB"
