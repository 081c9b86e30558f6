"""The errors that Actune raises on purpose."""

from collections.abc import Sequence


class ActuneError(Exception):
    """Base of every error whose message is meant for the user."""


class SettingError(ActuneError, ValueError):
    """A name or value breaks a rule. `field` is its dotted path, as far as the raiser knows it.

    `choices` are the values that would do, where only the data can tell.
    """

    def __init__(self, rule: str, field: str = "", choices: Sequence[str] = ()) -> None:
        super().__init__(f"{field}: {rule}" if field else rule)
        self.rule = rule
        self.field = field
        self.choices = list(choices)


class UnsupportedModelError(ActuneError, ValueError):
    """A model's activations cannot all be found or replaced."""


class DataError(ActuneError):
    """A data set is missing, unreadable or ambiguous."""


class UnknownColumn(DataError, SettingError):
    """A data set's setting names a column that the file lacks."""


class InvalidStudy(ActuneError, ValueError):
    """A study was refused. `errors` has one entry for each field at fault."""

    def __init__(self, errors: list[SettingError]) -> None:
        super().__init__("; ".join(map(str, errors)))
        self.errors = errors


class NotFound(ActuneError, LookupError):
    """There is no such study, trial or file."""


class Conflict(ActuneError):
    """The study's state does not allow that now."""


class Unauthorized(ActuneError):
    """The token is missing or wrong."""


class Forbidden(ActuneError):
    """The token may not do that."""


class Unavailable(ActuneError):
    """The server, its database or its cluster cannot be reached. Try again later."""


class TooMany(ActuneError):
    """The queue is full, or too many requests are being served. Try again later."""


class StudyStopped(ActuneError):
    """A study that was being waited for failed, or was cancelled or paused."""

    def __init__(self, id: str, state: str, reason: str | None) -> None:
        super().__init__(
            f"study {id} {'failed' if state == 'failed' else f'was {state}'}" + (f": {reason}" if reason else "")
        )
        self.state = state


# Any other is the request's fault: 422.
STATUSES: dict[type[ActuneError], int] = {
    Unauthorized: 401,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    TooMany: 429,
    Unavailable: 503,
}
