"""Reads a table twice in chunks: to learn its columns, then to encode them."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from actune.errors import DataError
from actune.options import show
from actune.tables.cells import numbered_name, same_name
from actune.tables.features import Feature
from workers.datasets.columns import WITH_TOKENIZER, Column, usual_decimal
from workers.datasets.headers import unknown_column
from workers.datasets.identifiers import Numbering
from workers.datasets.key_columns import KeyColumn
from workers.datasets.labels import Labels, Target, read_labels
from workers.datasets.source import Array, Part, Source, chunk_rows, picked
from workers.datasets.spellings import twins, without_slips
from workers.datasets.table_files import open_table
from workers.datasets.text_columns import Texts, find_text

_MOST_FEATURES = 100_000
_ROW_NUMBERS = "row numbers (list it under `keep` to use it)"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of the `table` data set."""

    targets: list[str]
    task: str | None
    header: bool | None
    ignore: list[str]
    keep: list[str]
    categorical: list[str]
    exact_labels: bool
    decimal: str | None
    date_order: str | None
    encoding: str
    texts: list[str]
    group: str | None = None
    time: str | None = None
    tokenizer: str | None = None  # the id of the model that has it
    context: int | None = None


class _Inputs(NamedTuple):
    width: int
    encoded: Callable[[], Iterator[Array]]  # every row, in chunks
    kinds: dict[int, str]  # of the columns used, by place
    preprocessing: dict[str, Any]


def _shown_names(names: list[str]) -> list[str]:
    """Each blank in the header gets the name that pandas gives it, so that settings and reports can name it."""
    shown, taken = list(names), set(names)
    for place, name in enumerate(names):
        if not name:
            choices = (f"Unnamed: {place}" + (f".{count}" if count else "") for count in range(len(names) + 1))
            shown[place] = next(choice for choice in choices if choice not in taken)
    return shown


class TableReader:
    def __init__(self, path: Path, settings: Settings) -> None:
        self.name, self.settings = path.name, settings
        self.notes: list[str] = []
        self.file = open_table(path, settings.targets[0], settings.header, settings.encoding)
        self.names = _shown_names(self.file.names)
        self.places = {same_name(name): place for place, name in enumerate(self.names)}
        if len(self.places) < len(self.names):
            [(repeated, _)] = Counter(map(same_name, self.names)).most_common(1)
            raise DataError(f"{self.name} has more than one column named {show(repeated)}")

        self.targets = {place: Target(self.names[place]) for place in self._target_places()}
        self.categorical = set(self._places_of(settings.categorical))
        self.texts = self._places_of(settings.texts)
        self.kept = {*self._places_of(settings.keep), *self.texts}
        ignored = set(self._places_of(settings.ignore)) - set(self.targets)
        self._check_texts(ignored)
        self.keys = self._key_columns()
        ignored -= set(self.keys) - self.kept
        if both := ignored & self.kept:
            raise DataError(f"column {show(self.names[min(both)])} is under both `ignore` and `keep`")
        self.left_out = {**self.file.left_out, **{self.names[place]: "listed under `ignore`" for place in ignored}}

        unused = {*ignored, *self.targets, *(set(self.keys) - self.kept)}
        used = [place for place in range(len(self.names)) if place not in unused]
        # A stored description has a blank name as it is, but for the first column, which is there only if kept.
        self.columns = {place: Column(self.file.names[place] if place else self.names[0]) for place in used}
        self.numberings = {place: Numbering(self.names[place]) for place in used}

    def _places_of(self, names: list[str]) -> list[int]:
        for name in names:
            if same_name(name) not in self.places:
                raise DataError(f"{self.name}: {unknown_column(name, self.names)}")
        return [self.places[same_name(name)] for name in names]

    def _target_places(self) -> list[int]:
        last = len(self.names) - 1
        headless = self.settings.header is False and self.names[last] == numbered_name(last)
        if headless and self.settings.targets == ["target"]:
            self.notes.append(f"The file has no header, so the last column, {self.names[last]}, is the target.")
            return [last]
        places = self._places_of(self.settings.targets)
        if len(set(places)) < len(places):
            raise DataError("`target` names a column twice")
        return places

    def _check_texts(self, ignored: set[int]) -> None:
        if self.texts and not self.settings.tokenizer:
            raise DataError(f"`text` is set, but the model has no tokenizer: {WITH_TOKENIZER}")
        if len(set(self.texts)) < len(self.texts):
            raise DataError("`text` names a column twice")
        for setting, places in (("target", self.targets), ("ignore", ignored)):
            if both := set(self.texts) & set(places):
                raise DataError(f"column {show(self.names[min(both)])} is under both `{setting}` and `text`")

    def _key_columns(self) -> dict[int, KeyColumn]:
        """Neither is a feature, since the test split has values that training never saw. Only a time can be kept."""
        keys: dict[int, KeyColumn] = {}
        for setting, name in (("group", self.settings.group), ("time", self.settings.time)):
            for place in self._places_of([] if name is None else [name]):
                others = {"target": self.targets.keys(), "text": self.texts, "group": keys.keys()}
                for other, places in (others | ({"keep": self.kept} if setting == "group" else {})).items():
                    if place in places:
                        raise DataError(f"column {show(self.names[place])} is under both `{other}` and `{setting}`")
                keys[place] = KeyColumn(self.names[place], setting)
        return keys

    def _survey(self) -> None:
        rows = 0
        for chunk in self.file.chunks(list(dict.fromkeys([*self.columns, *self.targets, *self.keys]))):
            rows += len(chunk.rows)
            with self._naming_the_file():
                for place, key in self.keys.items():
                    key.see(chunk.columns[place], chunk.rows)
            for place, column in self.columns.items():
                column.see(chunk.columns[place], chunk.rows)
                self.numberings[place].see(chunk.columns[place])
            for place, target in self.targets.items():
                target.see(chunk.columns[place], chunk.rows)
        if not rows:
            raise DataError(f"{self.name} has a header but no rows")

    def _leave_out(self, place: int, reason: str) -> None:
        del self.columns[place]
        self.left_out[self.names[place]] = reason

    def _leave_out_blanks(self) -> None:
        for place, column in list(self.columns.items()):
            if not column.present:
                self._leave_out(place, "empty")
            elif place == 0 and column.name.startswith("Unnamed: 0") and place not in self.kept:
                # pandas and R write a frame's index there, whatever it holds.
                self._leave_out(
                    place, _ROW_NUMBERS if column.is_numeric else "row names (list it under `keep` to use it)"
                )

    def _leave_out_identifiers(self, labels: Labels) -> None:
        is_sorted = labels.is_sorted
        has_y = "y" in self.places and self.places["y"] in self.columns
        indices = 0 if 0 in self.columns or not self.names[0].startswith("Unnamed: 0") else 1  # at the left edge
        for place, column in list(self.columns.items()):
            numbering, leading = self.numberings[place], place == indices
            if place in self.kept or place in self.categorical:
                continue
            # Beside a Y, an X is a coordinate. And a table's only feature is a feature unless its name says otherwise.
            needed = (numbering.maybe_from_r and has_y) or (len(self.columns) == 1 and not numbering.is_identifier)
            if not needed and numbering.numbers_rows(leading, leading and indices > 0, is_sorted):
                self._leave_out(place, _ROW_NUMBERS)
                indices += leading
            elif numbering.names_rows(column):
                self._leave_out(place, "an identifier: nearly every row has a different text")
            elif numbering.is_count and is_sorted:
                self.notes.append(
                    f"Column {show(column.name)} goes up by one in each row, and the rows are sorted by the target. "
                    "It is used as a feature. If it only numbers the rows, list it under `ignore`."
                )
            elif numbering.is_identifier and not numbering.is_saved_index and numbering.is_whole:
                self.notes.append(
                    f"Column {show(column.name)} is named like an identifier, but is used as a number. "
                    "If its numbers are only names, list it under `categorical` or `ignore`."
                )

    def _settle_features(self, decimal: str | None) -> tuple[dict[int, Feature], dict[int, str]]:
        """Each used column's feature and decimal mark."""
        features, decimals = {}, {}
        for place, column in self.columns.items():
            features[place] = column.feature(place in self.categorical, self.settings.date_order)
            decimals[place] = column.decimal(decimal) if features[place].kind == "number" else "."
            if pair := twins(features[place].categories or [], without_slips):
                self.notes.append(f"In column {show(column.name)}, {pair} are two categories. Is one a misspelling?")
        return features, decimals

    def _settle_texts(self) -> list[int]:
        places = self.texts or find_text(self.columns)
        if empty := [place for place in places if place not in self.columns]:
            raise DataError(f"column {show(self.names[empty[0]])} is empty")
        for place in sorted(self.columns.keys() - set(places)):
            self._leave_out(place, "the model reads only text")
        return places

    @contextlib.contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            raise DataError(f"{self.name}{',' if str(error).startswith('row ') else ':'} {error}") from None

    def _features(self, decimal: str | None) -> _Inputs:
        with self._naming_the_file():
            features, decimals = self._settle_features(decimal)
        width = sum(feature.width for feature in features.values())
        if not width:
            reasons = "".join(f"; {show(name)}: {reason}" for name, reason in list(self.left_out.items())[:10])
            raise DataError(f"{self.name} has no column to learn from{reasons}")
        if width > _MOST_FEATURES:
            raise DataError(f"{self.name} gives {width} features, but a table must give 1 to {_MOST_FEATURES}")
        file = self.file  # so that what the survey gathered can be freed

        def encoded() -> Iterator[Array]:
            size = chunk_rows([width])
            for chunk in file.chunks(list(features)):
                for start in range(0, len(chunk.rows), size):
                    blocks = [
                        feature.encode(chunk.columns[place][start : start + size], decimals[place])
                        for place, feature in features.items()
                    ]
                    yield np.concatenate(blocks, axis=1, dtype=np.float64)

        kinds = {place: feature.kind for place, feature in features.items()}
        return _Inputs(width, encoded, kinds, {"columns": [feature.describe() for feature in features.values()]})

    def _tokens(self, model: str) -> _Inputs:
        with self._naming_the_file():
            places = self._settle_texts()
        texts = Texts(self.file, places, model, self.settings.context)
        self.notes += texts.notes
        preprocessing = {"texts": [self.columns[p].name for p in places], "tokenizer": texts.tokenizer.describe()}
        return _Inputs(texts.length, texts.encoded, dict.fromkeys(places, "text"), preprocessing)

    def source(self) -> Source:
        settings, targets = self.settings, list(self.targets.values())
        self._survey()
        with self._naming_the_file():
            self._leave_out_blanks()
            decimal = settings.decimal or usual_decimal(self.columns.values(), self.file.delimiter)
            labels = read_labels(targets, settings.task, decimal, settings.exact_labels)
            self._leave_out_identifiers(labels)
            keys = {key.setting: key for key in self.keys.values()}
            times = keys["time"].times(decimal, settings.date_order) if "time" in keys else None
        inputs = self._tokens(settings.tokenizer) if settings.tokenizer else self._features(decimal)
        kinds = {place: "order" if key.setting == "time" else "group" for place, key in self.keys.items()}
        kinds |= inputs.kinds | dict.fromkeys(self.targets, "target")
        return Source(
            (inputs.width,),
            {"train": Part(labels.values, lambda indices: picked(inputs.encoded(), indices))},
            preprocessing=inputs.preprocessing,
            task=labels.task,
            tokens=bool(settings.tokenizer),
            targets=[target.name for target in targets] if labels.task == "regression" else (),
            columns={self.names[place]: kinds[place] for place in sorted(kinds)},
            left_out=self.left_out,
            notes=[*self.notes, *labels.notes],
            groups=keys["group"].groups() if "group" in keys else None,
            times=times,
        )
