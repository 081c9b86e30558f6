"""Collects what is wrong with a study, so that one refusal names every field at fault."""

import contextlib
from collections.abc import Iterator

from actune.errors import ActuneError, InvalidStudy, SettingError
from actune.options import at

_MOST_SHOWN = 20


@contextlib.contextmanager
def users_code() -> Iterator[None]:
    """Whatever a plug-in's factory or module raises is a fault of the study, not of the server."""
    try:
        yield
    except ActuneError:
        raise
    except SystemExit as exit:
        raise SettingError(f"it called sys.exit({exit.code!r})") from None
    except Exception as error:
        raise SettingError(f"it raised {type(error).__name__}: {str(error)[:500]}") from error


class Problems(list[SettingError]):
    @contextlib.contextmanager
    def at(self, field: str) -> Iterator[None]:
        try:
            with at(field), users_code():
                yield
        except SettingError as error:
            self.append(error)
        except ActuneError as error:
            self.append(SettingError(str(error), field))

    def refuse(self) -> None:
        if self:
            raise InvalidStudy(self[:_MOST_SHOWN])
