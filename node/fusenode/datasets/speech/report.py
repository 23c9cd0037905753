"""An evaluation as a table and as a plot."""

import os
from pathlib import Path

from fusenode.datasets.speech.evaluation import Results
from fusenode.errors import InputError
from fusenode.extras import require

_COLOURS = {"audio": "#0072b2", "video": "#e69f00", "fused": "#000000"}


def wer_table(results: Results) -> str:
    """Markdown. The last column counts the clips in which no command was accepted."""
    levels, columns = _columns(results)
    rows = [["SNR", *(f"{streams} WER" for streams in columns), "rejected"]]
    for place, snr_db in enumerate(levels):
        rates = [f"{column[place]:.1f}%" for column in columns.values()]
        rejected = results[snr_db, "fused" if "fused" in columns else "audio"].rejected
        rows.append([_name(snr_db), *rates, str(rejected)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * (width - 1) + ":" for width in widths])
    return "\n".join(f"| {' | '.join(map(str.rjust, row, widths))} |" for row in rows)


def check_plot(path: Path) -> None:
    """Raises now what `plot_wer` would after the evaluation."""
    require("plot", "matplotlib")
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{path} is no name for a plot; end it in .png, .svg or .pdf")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write to the folder {path.parent}; choose another")


def plot_wer(results: Results, path: Path, title: str) -> None:
    from matplotlib.figure import Figure

    levels, columns = _columns(results)
    figure = Figure((6, 4), dpi=150, layout="constrained")
    axes = figure.subplots()
    for streams, rates in columns.items():
        axes.plot(list(map(_name, levels)), rates, "o-", label=streams, color=_COLOURS[streams])
    axes.set(title=title, xlabel="signal-to-noise ratio", ylabel="word error rate (%)", ylim=0)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path)


def _columns(results: Results) -> tuple[list[float | None], dict[str, list[float]]]:
    """Noise does not reach the lips, so their one figure stands at every level."""
    levels = list(dict.fromkeys(snr_db for snr_db, _ in results))
    present = sorted({streams for _, streams in results}, key=list(_COLOURS).index)
    return levels, {
        streams: [results.get((db, streams), results[None, streams]).wer_percent for db in levels]
        for streams in present
    }


def _name(snr_db: float | None) -> str:
    return "clean" if snr_db is None else f"{snr_db:g} dB"
