"""A leaderboard in brief, as Python shows it: as text, and in a notebook."""

import html
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from actune.display import Document, printable, status_line
from actune.units import Units

if TYPE_CHECKING:
    import pandas

_WIDTH = 100


def _table(board: Document) -> "pandas.DataFrame":
    import pandas

    units = Units(**board["units"])
    rows = [
        {
            "rank": row["rank"],
            "arm": printable(row["arm"]),
            f"test {units.heading}": units.score(row["test_score"]),
            "difference": units.difference(row["delta"]),
            "95% interval": units.interval(row["delta_low"], row["delta_high"]),
            "verdict": row["verdict"],
        }
        for row in board["rows"]
    ]
    return pandas.DataFrame(rows)


def board_text(study: Document, board: Document, notes: Sequence[str] = ()) -> str:
    heading = f"{printable(study['name'])} (study {study['id']}, {status_line(study)})"
    sentences = [textwrap.fill(printable(text), _WIDTH) for text in (board["conclusion"], *notes)]
    return "\n".join([heading, "", _table(board).to_string(index=False), "", *sentences])


def board_html(study: Document, board: Document, notes: Sequence[str] = ()) -> str:
    heading = f"<b>{html.escape(study['name'])}</b> ({html.escape(status_line(study))})"
    table: str = _table(board).to_html(index=False, border=0)
    below = "".join(f"<p>{html.escape(note)}</p>" for note in notes)
    return f"<p>{heading}</p><p>{html.escape(board['conclusion'])}</p>{table}{below}"
