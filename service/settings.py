"""The operator's settings, from ACTUNE_* environment variables. docs/operations.md lists them."""

import os
import secrets
from functools import cached_property
from pathlib import Path
from typing import Annotated

from filelock import FileLock
from pydantic import ByteSize, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from actune.errors import ActuneError
from actune.home import home
from actune.plugins import read as read_plugins


def secret_in(path: Path, form: str = "{}") -> str:
    """The secret kept at `path`. The first call makes it, readable by its owner alone."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(path.parent / ".lock"):
            if not path.exists():
                partial = path.with_suffix(".partial")
                with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
                    file.write(form.format(secrets.token_hex(32)))
                partial.replace(path)
    if not (secret := path.read_text().strip()):
        raise ActuneError(f"{path} is empty: delete it, and a new secret will be made")
    return secret


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ACTUNE_", env_ignore_empty=True)

    token: SecretStr | None = None
    database_url: SecretStr | None = None
    ray_address: str | None = None
    ray_token: SecretStr | None = Field(default=None, validation_alias="RAY_AUTH_TOKEN")
    ray_token_path: Path | None = Field(default=None, validation_alias="RAY_AUTH_TOKEN_PATH")
    dashboard_url: str | None = None
    storage: str | None = None
    plugins: Annotated[list[Path], NoDecode] = []
    models: Annotated[list[str], NoDecode] = []  # patterns of the hub's ids that a request may fetch
    cpus: int | None = Field(default=None, ge=1)
    gpus: int | None = Field(default=None, ge=0)
    wait_for_gpus: bool = False  # an autoscaler adds GPU nodes when they are asked for
    max_running: int = Field(default=8, ge=1)
    max_queued: int = Field(default=1000, ge=1)
    max_upload: ByteSize = ByteSize(10 * 2**30)
    max_unpacked: ByteSize = ByteSize(20 * 2**30)
    max_files: int = Field(default=250_000, ge=1)

    @field_validator("plugins", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        return value.split(os.pathsep) if isinstance(value, str) else value

    @field_validator("models", mode="before")
    @classmethod
    def _split_patterns(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @classmethod
    def read(cls) -> Settings:
        try:
            return cls()
        except ValidationError as error:
            problem = error.errors()[0]
            raise ActuneError(f"ACTUNE_{str(problem['loc'][0]).upper()}: {problem['msg']}") from None

    @cached_property
    def home(self) -> Path:
        home().mkdir(mode=0o700, parents=True, exist_ok=True)
        return home()

    @property
    def database(self) -> str:
        url = self.database_url.get_secret_value() if self.database_url else f"sqlite:///{self.home / 'actune.db'}"
        file = url.removeprefix("sqlite:///")
        return url if file == url else f"sqlite:///{Path(file).resolve()}"

    @property
    def storage_uri(self) -> str:
        chosen = self.storage or str(self.home / "studies")
        return chosen if "://" in chosen else str(Path(chosen).resolve())

    @property
    def cores(self) -> int:
        """Those that the embedded cluster uses."""
        return self.cpus or os.cpu_count() or 1

    def owner_token(self) -> str:
        return self.token.get_secret_value() if self.token else secret_in(self.home / "token")

    def plugin_sources(self) -> dict[str, str]:
        return read_plugins(self.plugins)
