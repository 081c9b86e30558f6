"""Named tokens, sign-in links and browser sessions. Only their hashes are stored."""

import hashlib
import re
import secrets
import time
from typing import Literal, NamedTuple

from sqlalchemy import delete, select

from actune.errors import Conflict, NotFound, SettingError
from actune.options import show
from service.store.database import Database
from service.store.tables import Token

Kind = Literal["api", "link", "session"]
OWNER = "owner"  # whoever holds ACTUNE_TOKEN, or the token file
LIFETIMES = {"api": None, "link": 24 * 3600, "session": 14 * 24 * 3600}


class Caller(NamedTuple):
    name: str
    read_only: bool = False


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()  # the secrets are random, so no salt


class TokenStore:
    def __init__(self, database: Database) -> None:
        self._session = database.session

    def create(self, caller: Caller, kind: Kind = "api") -> str:
        secret, now, lifetime = secrets.token_hex(32), time.time(), LIFETIMES[kind]
        with self._session(writes=True) as session:
            if kind == "api":
                if not re.fullmatch(r"[\w.@+-]{1,100}", caller.name):
                    raise SettingError(f"must be 1 to 100 letters, digits or .@+-_, got {show(caller.name)}", "name")
                if caller.name == OWNER or session.scalar(select(Token).filter_by(name=caller.name, kind=kind)):
                    raise Conflict(f"there already is a token named {show(caller.name)}")
            session.execute(delete(Token).where(Token.expires_at < now))
            expiry = lifetime and now + lifetime
            session.add(Token(digest=_digest(secret), kind=kind, created_at=now, expires_at=expiry, **caller._asdict()))
        return secret

    def caller(self, secret: str, kind: Kind, use_up: bool = False) -> Caller | None:
        with self._session(writes=use_up) as session:
            token = session.get(Token, _digest(secret), with_for_update=use_up)
            if token is None or token.kind != kind or (token.expires_at or time.time() + 1) < time.time():
                return None
            if use_up:
                session.delete(token)
            return Caller(token.name, token.read_only)

    def named(self) -> list[Token]:
        with self._session() as session:
            return list(session.scalars(select(Token).filter_by(kind="api").order_by(Token.name)))

    def revoke(self, name: str) -> None:
        """Ends the sessions opened with it too."""
        with self._session(writes=True) as session:
            if "\0" in name or not session.scalars(delete(Token).filter_by(name=name).returning(Token.digest)).all():
                raise NotFound(f"there is no token named {show(name)}")
