"""Dates and times of day, as seconds."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from actune.tables.cells import Array, as_numpy, is_missing, matches

ORDERS = ("ymd", "dmy", "mdy")
CLOCK = "clock"  # in place of an order, for a time of day with no date
DAY = 86_400

_TIME_OF_DAY = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CELL = rf"^{_WEEKDAY}(?P<date>.*?)(?:(?:^|t|,? +| at ){_TIME_OF_DAY})?$"

# A date's pattern, with its separators as spaces, and its format. The first ones read the same in every order.
_PLAIN_FORMATS = {
    r"\d{4} \d\d? \d\d?": "%Y %m %d",
    r"\d{4} \d\d": "%Y %m",
    r"\d\d? \d{4}": "%m %Y",
    r"\d{4} [a-z]{3} \d\d?": "%Y %b %d",
    r"\d\d? [a-z]{3} \d{4}": "%d %b %Y",
    r"\d\d[a-z]{3}\d{4}": "%d%b%Y",
    r"\d\d? [a-z]{3} \d\d": "%d %b %y",
    r"[a-z]{3} \d\d? \d{4}": "%b %d %Y",
    r"[a-z]{3} \d{4}": "%b %Y",
}
_ORDERED_FORMATS = {
    "ymd": {r"\d\d \d\d \d\d": "%y %m %d"},
    "dmy": {r"\d\d? \d\d? \d{4}": "%d %m %Y", r"\d\d? \d\d? \d\d": "%d %m %y"},
    "mdy": {r"\d\d? \d\d? \d{4}": "%m %d %Y", r"\d\d? \d\d? \d\d": "%m %d %y"},
}
_LONG_MONTH = r"\b(jan|feb|mar|apr|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)\b"
# Such as 1.2.10 and 12.2024, which are versions and numbers far more often than dates.
_NOT_A_DATE = r"^(\d\.\d+\.\d\d|\d+\.\d\.\d\d|\d+[., ]\d+|\d\d?-\d{4})$"


def is_missing_time(cells: pa.Array) -> Array:
    return is_missing(cells) | matches(cells, "^(NaT|0000-00-00( 00:00:00)?)$")


def _midnights(dates: pa.Array, order: str) -> Array:
    distinct = dates.dictionary_encode()
    words = pc.replace_substring_regex(distinct.dictionary, _NOT_A_DATE, "")
    words = pc.replace_substring_regex(words, _LONG_MONTH, r"\1")
    words = pc.replace_substring_regex(words, r"(\d)(st|nd|rd|th)\b", r"\1")
    words = pc.utf8_trim_whitespace(pc.replace_substring_regex(words, r"[-/.,' 年月日]+", " "))
    values = np.full(len(words), np.nan)
    for pattern, layout in (_PLAIN_FORMATS | _ORDERED_FORMATS[order]).items():
        fitting = matches(words, f"^{pattern}$")
        if fitting.any():
            days = pd.to_datetime(as_numpy(words.filter(fitting)), format=layout, errors="coerce")
            values[fitting] = (days.to_numpy("datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return np.asarray(values[as_numpy(distinct.indices)])


def _since_midnight(parts: pa.StructArray) -> Array:
    def number(name: str) -> Array:
        digits = pc.replace_substring(parts.field(name), ",", ".")
        return as_numpy(pc.utf8_lpad(digits, 1, "0").cast(pa.float64()))

    hour, minute, second = number("hour"), number("minute"), number("second")
    in_halves = matches(parts.field("half"), "[ap]")
    valid = (hour <= np.where(in_halves, 12, 24)) & (minute < 60) & (second < 61)
    hour = np.where(in_halves, hour % 12 + 12 * matches(parts.field("half"), "p"), hour)
    zone = number("zone_hours") * 3600 + number("zone_minutes") * 60
    zone = np.where(matches(parts.field("sign"), "-"), -zone, zone)
    return np.asarray(np.where(valid, hour * 3600 + minute * 60 + second - zone, np.nan))


class Times:
    """Cells split once into a date and a time of day, to be read in any order of day, month and year."""

    def __init__(self, cells: pa.Array) -> None:
        parts = pc.extract_regex(pc.replace_substring(pc.utf8_lower(cells), "\n", " "), _CELL)
        self.dates = parts.field("date")
        self.has_clock = matches(parts.field("hour"), ".")
        self.since_midnight = _since_midnight(parts)

    def seconds(self, order: str) -> Array:
        """Seconds since 1970 in UTC, or since midnight for CLOCK. NaN where a cell does not read in that way."""
        if order == CLOCK:
            return np.where(self.has_clock & matches(self.dates, "^$"), self.since_midnight, np.nan)
        return np.asarray(_midnights(self.dates, order) + self.since_midnight)
