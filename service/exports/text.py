"""The leaderboard as CSV, Markdown and LaTeX. In each, users' text stays text."""

import csv
import io
import json
import re
from typing import Any

from actune.display import printable
from service.analysis.leaderboard import Row
from service.analysis.report import Report
from service.studies import Studies

_HEADERS = ["Rank", "Arm", "Val %", "Test %", "Difference", "95% interval", "p", "Verdict", "Parameters"]
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}"}
_LATEX |= {">": r"\textgreater{}", "|": r"\textbar{}"} | {character: "\\" + character for character in "&%$#_{}"}


def _spreadsheet(value: Any) -> Any:
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula else value


def as_csv(_: Studies, report: Report) -> bytes:
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow([*Row.model_fields, *report.provenance])
    for row in report.leaderboard.rows:
        writer.writerow(map(_spreadsheet, [*row.model_dump().values(), *report.provenance.values()]))
    return file.getvalue().encode()


def _cells(row: Row) -> list[str]:
    def number(value: float | None, form: str, factor: int = 100) -> str:
        return "" if value is None else format(value * factor, form)

    interval = "" if row.delta_low is None else f"{number(row.delta_low, '+.2f')} to {number(row.delta_high, '+.2f')}"
    accuracies = number(row.val_accuracy, ".2f"), number(row.test_accuracy, ".2f"), number(row.delta, "+.2f")
    return [
        str(row.rank),
        row.arm,
        *accuracies,
        interval,
        number(row.p_value, ".3f", 1),
        row.verdict,
        number(row.parameters, ",", 1),
    ]


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&#~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def as_markdown(_: Studies, report: Report) -> bytes:
    board = report.leaderboard
    table = [_HEADERS, ["---:", "---", *["---:"] * 5, "---", "---:"], *map(_cells, board.rows)]
    lines = [f"# {_markdown(board.name)}", "", _markdown(board.conclusion), ""]
    lines += [f"| {' | '.join(map(_markdown, cells))} |" for cells in table]
    lines += [
        "",
        *(f"- {_markdown(note)}" for note in board.notes),
        "",
        "```json",
        json.dumps(report.provenance),
        "```",
        "",
    ]
    return "\n".join(lines).encode()


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in printable(text))


def as_latex(_: Studies, report: Report) -> bytes:
    board = report.leaderboard
    header, *rows = (" & ".join(map(_latex, cells)) + r" \\" for cells in (_HEADERS, *map(_cells, board.rows)))
    caption = _latex(" ".join([f"{board.name}.", board.conclusion, *board.notes]))
    # TeX reads ^^M as a line break, even in a comment.
    lines = [
        "% " + json.dumps(report.provenance).replace("^", r"\u005e"),
        r"\begin{table}",
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
    ]
    lines += [r"\begin{tabular}{rlrrrrrlr}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
    return "\n".join([*lines, rf"\caption{{{caption}}}", r"\end{table}", ""]).encode()
