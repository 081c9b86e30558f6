"""The errors that Actune raises on purpose."""


class ActuneError(Exception):
    """Base of every error whose message is meant for the user."""


class SettingError(ActuneError, ValueError):
    """A name or value breaks a rule. `field` is its dotted path, as far as the raiser knows it."""

    def __init__(self, rule: str, field: str = "") -> None:
        super().__init__(f"{field}: {rule}" if field else rule)
        self.rule = rule
        self.field = field


class UnsupportedModelError(ActuneError, ValueError):
    """A model's activations cannot all be found or replaced."""
