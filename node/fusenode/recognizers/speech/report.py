"""Shows a speech evaluation as a table and as a plot."""

from pathlib import Path

from fusenode.recognizers.report import COLOURS, markdown_table
from fusenode.recognizers.speech.evaluation import Results


def wer_table(results: Results) -> str:
    """Gives a Markdown table. Its last column counts the clips with no accepted command."""
    levels, columns = _columns(results)
    heads, rows = ["SNR", *(f"{streams} WER" for streams in columns), "rejected"], []
    for place, snr_db in enumerate(levels):
        rates = [f"{column[place]:.1f}%" for column in columns.values()]
        rejected = results[snr_db, "fused" if "fused" in columns else "audio"].rejected
        rows.append([_name(snr_db), *rates, str(rejected)])
    return markdown_table(heads, rows)


def plot_wer(results: Results, path: Path, title: str) -> None:
    from matplotlib.figure import Figure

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
