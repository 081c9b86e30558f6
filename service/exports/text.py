"""The leaderboard as CSV, Markdown and LaTeX. In each, users' text stays text."""

import csv
import io
import json
import re
from typing import Any

from actune.display import printable
from actune.units import Units, p_value
from service.analysis import sentences
from service.analysis.report import Report
from service.analysis.rows import Leaderboard, Row
from service.studies import Studies

_IN_YOUR_MODEL = "To do the same in your own model:"
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}"}
_LATEX |= {">": r"\textgreater{}", "|": r"\textbar{}"} | {character: "\\" + character for character in "&%$#_{}"}
# pdfLaTeX has Greek letters only in formulas. Unicode has them in this order, from alpha on.
_GREEK = r"""\alpha \beta \gamma \delta \epsilon \zeta \eta \theta \iota \kappa \lambda \mu \nu \xi o \pi \rho \varsigma
\sigma \tau \upsilon \phi \chi \psi \omega"""
_CAPITALS = r"A B \Gamma \Delta E Z H \Theta I K \Lambda M N \Xi O \Pi P \Sigma \Sigma T \Upsilon \Phi X \Psi \Omega"
_LATEX |= {chr(code): f"${name}$" for code, name in enumerate(_GREEK.split(), 0x3B1)}
_LATEX |= {chr(code): f"${name}$" for code, name in enumerate(_CAPITALS.split(), 0x391)}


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


def _cells(row: Row, units: Units) -> list[str]:
    return [
        str(row.rank),
        row.arm,
        units.score(row.val_score),
        units.score(row.test_score),
        units.difference(row.delta),
        units.interval(row.delta_low, row.delta_high),
        p_value(row.p_value),
        row.verdict,
        "" if row.parameters is None else f"{row.parameters:,}",
    ]


def _table(board: Leaderboard) -> list[list[str]]:
    """The header, and then the rows."""
    scores = [f"{split} {board.units.heading}" for split in ("Val", "Test")]
    header = ["Rank", "Arm", *scores, "Difference", "95% interval", "p", "Verdict", "Parameters"]
    return [header, *(_cells(row, board.units) for row in board.rows)]


def _notes(board: Leaderboard) -> list[str]:
    if board.margin is None:
        return board.notes
    margin = sentences.amount(board.margin, board.units)
    return [f"The margin is {margin}: an arm whose interval lies within it is equivalent.", *board.notes]


def _code(board: Leaderboard) -> list[str]:
    return (board.recommendation.adapt or "").splitlines()


def _markdown(text: str) -> str:
    """No tag starts with a digit, so `<0.001` stays as it is."""
    return re.sub(r"[\\`*\[\]>|&#~$]|<(?![0-9])|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def as_markdown(_: Studies, report: Report) -> bytes:
    board = report.leaderboard
    header, *rows = _table(board)
    table = [header, ["---:", "---", *["---:"] * 5, "---", "---:"], *rows]
    lines = [f"# {_markdown(board.name)}", "", _markdown(board.conclusion), ""]
    if code := _code(board):
        lines += [_IN_YOUR_MODEL, "", *(f"    {printable(line)}" for line in code), ""]
    lines += [f"| {' | '.join(map(_markdown, cells))} |" for cells in table]
    lines += [
        "",
        *(f"- {_markdown(note)}" for note in _notes(board)),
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
    header, *rows = (" & ".join(map(_latex, cells)) + r" \\" for cells in _table(board))
    caption = _latex(" ".join([f"{board.name}.", board.conclusion, *_notes(board)]))
    if code := _code(board):
        caption += rf" {_IN_YOUR_MODEL} \texttt{{{_latex('; '.join(code))}}}"
    # TeX reads ^^M as a line break, even in a comment.
    lines = [
        "% " + json.dumps(report.provenance).replace("^", r"\u005e"),
        r"\begin{table}",
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
    ]
    lines += [r"\begin{tabular}{rlrrrrrlr}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
    return "\n".join([*lines, rf"\caption{{{caption}}}", r"\end{table}", ""]).encode()
