"""What a caller and the process that runs its studies tell each other, over their private socket."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Call:
    """Asks for a study to be checked and added."""

    study: bytes  # as JSON
    plugins: dict[str, str]  # source by file name
    folder: str  # where the caller's relative paths start
    has_tensors: bool  # its data set is a copy of the caller's
    data_label: str


@dataclass(frozen=True, kw_only=True)
class Added:
    study: str
    plugins: dict[str, str]  # with the operator's
    shape: tuple[int, ...]
    outputs: int
    input_dtype: str


@dataclass(frozen=True, kw_only=True)
class Address:
    """Of the REST API. The request for it is None."""

    url: str
    token: str
