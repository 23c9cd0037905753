"""Shows an object evaluation as a table."""

import math

from fusenode.recognizers.objects.evaluation import Evaluation, Score
from fusenode.recognizers.report import markdown_table

_COLUMNS = {
    "false": ("False", "{}"),
    "recall": ("Recall at 80% precision", "{:.1%}"),
    "average_precision": ("Average precision", "{:.1%}"),
    "view_error_deg": ("Median view error", "{:.1f}°"),
    "add_percent": ("Median ADD", "{:.1f}%"),
    "turn_deg": ("Median turn", "{:.2f}°"),
    "shift_mm": ("Median shift", "{:.2f} mm"),
}


def scores_table(evaluation: Evaluation) -> str:
    """Gives a Markdown table with one row for each label."""
    heads = ["Label", "Found", *(_COLUMNS[name][0] for name in evaluation.overall.figures)]
    scores = [*evaluation.by_label.items(), ("all", evaluation.overall)]
    table = markdown_table(heads, [[label, *_cells(score)] for label, score in scores])
    if not (alarms := evaluation.false_alarms):
        return table
    return f"{table}\n\nBackgrounds with a false detection: {sum(alarms)} of {len(alarms)}"


def _cells(score: Score) -> list[str]:
    found, present, figures = score
    return [
        f"{found} of {present} ({found / present:.1%})" if present else "-",
        *("-" if math.isnan(v) else _COLUMNS[name][1].format(v) for name, v in figures.items()),
    ]
