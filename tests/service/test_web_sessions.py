"""Signing in and out, and what runs out."""

import contextlib
import time
from types import SimpleNamespace

import httpx
import pytest
from pages import sign_in
from playwright.sync_api import expect

from service.store import tokens
from service.store.database import Database
from service.store.tokens import LIFETIMES, OWNER, Caller, TokenStore


@pytest.fixture
def made(server, monkeypatch):
    """Gives a link's or a session's secret, made in the server's store with that many seconds left."""

    def make(kind, seconds_left):
        then = time.time() - LIFETIMES[kind] + seconds_left
        with monkeypatch.context() as patch:
            patch.setattr(tokens, "time", SimpleNamespace(time=lambda: then))
            return TokenStore(database).create(Caller(OWNER), kind)

    with contextlib.closing(Database(f"sqlite:///{server.home / 'actune.db'}")) as database:
        yield make


def type_token(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def test_a_link_expires(server, made):
    assert httpx.get(f"{server.url}/?token={made('link', 600)}").status_code == 303
    late = httpx.get(f"{server.url}/?token={made('link', -1)}")
    assert (late.status_code, "has expired" in late.text, dict(late.cookies)) == (401, True, {})


def test_signing_in_returns_to_the_link_that_was_opened(visitor, server):
    visitor.goto("/#/compare")
    type_token(visitor, "mistyped")
    expect(visitor.get_by_text("That token is not valid.")).to_be_visible()
    type_token(visitor, server.token)
    expect(visitor.locator("h1")).to_have_text("Two studies")
    assert visitor.url == f"{server.url}/#/compare"


def test_an_expired_session_asks_for_a_token_and_keeps_the_form(visitor, server, made):
    def use_session(seconds_left):
        cookie = {"name": f"actune-{server.port}", "value": made("session", seconds_left), "url": server.url}
        visitor.context.add_cookies([cookie])

    use_session(600)
    visitor.goto("/#/new")
    expect(visitor.get_by_role("status")).to_contain_text("trials:")
    use_session(-1)
    visitor.locator("[name=name]").fill("half written")
    type_token(visitor, server.token)
    expect(visitor.locator("[name=name]")).to_have_value("half written")


def test_a_reader_is_told_why_there_is_no_button(visitor, server):
    made = server.http.post("/api/v1/tokens", json={"name": "page-reader", "read_only": True})
    sign_in(visitor, made.json()["token"])
    visitor.goto("/#/new")
    expect(visitor.get_by_text("Your token may only read.")).to_be_visible()
    expect(visitor.get_by_role("status")).to_contain_text("trials:")
    expect(visitor.get_by_role("button", name="Queue the study")).to_be_hidden()
    server.http.delete("/api/v1/tokens/page-reader")


def test_signing_out_with_the_server_away_says_so(page):
    page.goto("/#/new")
    expect(page.get_by_role("status")).to_contain_text("trials:")
    page.context.set_offline(True)
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("#alert")).to_have_text("The server is not answering. You are still signed in.")
