"""Columns that only number or name the rows. In a file sorted by its target, they give away the answer."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from actune.tables.cells import as_numpy, is_missing, matches
from workers.datasets.columns import Column
from workers.datasets.source import Array

# Names are matched as lower-case words with one space between them.
_THING = (
    "(row|record|rec|line|obs|observation|entry|case|sample|instance|example|item|serial|patient|subject"
    "|participant|respondent|person|student|customer|client|user|member|employee|passenger|account|order|transaction)"
)
_COUNTER = "(id|no|nr|num|number|idx|index|key|code|name|names)"
_SAVED_INDEX = re.compile(r"unnamed( \d+)+|level 0|((orig|original|old|source) )?(index|idx|row)")
_BLANK = re.compile(r"\.\.\.\d+|_c0")  # as R's readr and Spark name a blank in the header
_IDENTIFIER = re.compile(
    rf"(.* )?(id|uid|uuid|guid)|id .*|({_THING}|s|sl|sr|seq) ?{_COUNTER}|no|nr|identifier|record|obs|serial"
)
_MAYBE_IDENTIFIER = re.compile(rf"{_THING}|{_COUNTER}")
_PERSONAL = re.compile(r"(.* )?(name|surname|e ?mail|phone|url|file|filename|path)")
_QUANTITY = re.compile(
    r"(.* )?([a-hj-mo-z]|time|timestamp|date|year|month|week|day|hour|minute|second|sec|ms|period|step|epoch|cycle"
    r"|frame|iteration|age|dose|depth|height|width|length|size|distance|position|angle|temperature|temp|weight|mass"
    r"|speed|frequency|count|amount|price|level|degree|value|score|rank|feature)s? ?\d*( .*)?"
)
_WHOLE = r"^-?(\d{1,18}|\d{1,3}([,. ']\d{3}){1,5})([.,]00?)?$"
_ONE_WORD_CODE = re.compile(r"(?![-+<>~(]?\W?[\d.,]+\D{0,6}$)(?!\d+[-/:.]\d+[-/:.]\d+(t|$))[^\s,;|\[\]]+")
_NEARLY_ALL = 0.9


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.replace("#", " no "))
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def _starts_to_count(cells: pa.Array) -> bool:
    """A look at two cells, which spares most columns a closer one."""
    starts = [cell.partition(".")[0].partition(",")[0] for cell in cells[:2].to_pylist()]
    if not all(start.isdecimal() and len(start) <= 18 for start in starts):
        return False
    return int(starts[-1]) - int(starts[0]) == len(starts) - 1


class Numbering:
    """Whether a column's whole numbers count the rows. Give `see` every chunk."""

    def __init__(self, name: str) -> None:
        self.name, self.words = name, _words(name)
        # R names a saved index X when it reads the file again.
        self.maybe_from_r = bool(re.fullmatch(r"X(\.\d+)?", name))
        self.is_saved_index = bool(_SAVED_INDEX.fullmatch(self.words) or _BLANK.fullmatch(name))
        self.is_identifier = self.is_saved_index or bool(_IDENTIFIER.fullmatch(self.words))
        self.may_be_identifier = self.is_identifier or bool(_MAYBE_IDENTIFIER.fullmatch(self.words))
        self.start: int | None = None
        self.seen = 0
        self.counts_up = True  # by one in every row so far
        self.is_whole = True
        self.kept: list[Array] = []  # every value, but only where the name gives cause

    def see(self, cells: pa.Array) -> None:
        suspect = self.may_be_identifier or self.maybe_from_r
        if not self.is_whole or not (suspect or self.counts_up):
            return
        if suspect:
            cells = cells.filter(~is_missing(cells))
        elif not self.seen and not _starts_to_count(cells):
            self.counts_up = False
            return
        self.is_whole = bool(matches(cells, _WHOLE).all())
        if not self.is_whole or not len(cells):
            return
        values = as_numpy(pc.replace_substring_regex(cells, r"[.,]00?$|[,. ']", "").cast(pa.int64()))
        if self.start is None:
            self.start = int(values[0])
        self.counts_up &= bool((values == self.start + self.seen + np.arange(len(values))).all())
        self.seen += len(values)
        if suspect:
            self.kept.append(values)

    @property
    def is_count(self) -> bool:
        """Whether it goes up by one in every row, from whatever start."""
        return self.is_whole and self.counts_up and self.seen > 2

    @property
    def is_quantity(self) -> bool:
        return bool(_QUANTITY.fullmatch(self.words))

    def _distinct_share(self) -> float:
        return len(np.unique(np.concatenate(self.kept))) / self.seen

    def _counting_share(self) -> float:
        """Joined tables count up again from the start of each."""
        return float((np.diff(np.concatenate(self.kept)) == 1).sum() / self.seen)

    def numbers_rows(self, leading: bool, after_index: bool, sorted_by_target: bool) -> bool:
        """`leading` says that no column but row numbers comes before it, and `after_index` that some do."""
        if not self.is_whole or not self.seen:
            return False
        if self.is_saved_index and after_index:
            return True
        if self.is_identifier:
            return max(self._distinct_share(), self._counting_share()) >= _NEARLY_ALL
        if self.may_be_identifier:
            return self._distinct_share() == 1
        if self.maybe_from_r:
            return self._distinct_share() == 1 if after_index else leading and self.is_count and self.start == 1
        return self.is_count and self.start in (0, 1) and not self.is_quantity and (leading or sorted_by_target)

    def names_rows(self, column: Column) -> bool:
        """Whether it holds texts that tell the rows apart, and not sentences, amounts with units, or times."""
        if not column.has_words or column.unrepeated < _NEARLY_ALL * column.present:
            return False
        if self.is_identifier or self.may_be_identifier or _PERSONAL.fullmatch(self.words):
            return column.has_too_many_texts or (self.is_identifier and len(column.values) == column.present)
        codes = sum(bool(_ONE_WORD_CODE.fullmatch(value)) for value in column.values)
        unique = column.unrepeated == column.present
        return column.has_too_many_texts and unique and codes >= _NEARLY_ALL * len(column.values)
