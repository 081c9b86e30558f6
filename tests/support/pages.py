"""A real browser on the page."""

import contextlib
import os
import re
import shutil
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright
from processes import BROWSER_ARGUMENTS

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        assert not os.environ.get("CI"), "Chromium is not installed"
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=BROWSER_ARGUMENTS)


@contextlib.contextmanager
def visit(browser, server, **device):
    """A page that fails its test on any script error, dialog, injected element or foreign request."""
    options = {"viewport": {"width": 1280, "height": 900}, **device}
    context, trouble = browser.new_context(base_url=server.url, **options), []
    context.set_default_timeout(90_000)
    page = context.new_page()
    page.on("pageerror", trouble.append)
    page.on(
        "dialog",
        lambda dialog: dialog.accept() if dialog.type == "confirm" else (trouble.append(dialog), dialog.dismiss()),
    )
    page.route(
        re.compile(f"^(?!{re.escape(server.url)}|file:|data:)"),
        lambda route: (trouble.append(route.request.url), route.abort()),
    )
    with contextlib.closing(context):
        yield page
        assert not trouble
        assert not page.locator("main img:not([src^='data:image/png'])").count()


def sign_in(page, token):
    page.request.post("/sign-in", form={"token": token})


@pytest.fixture
def visitor(browser, server):
    with visit(browser, server) as page:
        yield page


@pytest.fixture
def page(visitor, server):
    sign_in(visitor, server.token)
    return visitor


def answer(page, path, document):
    """Has the page given `document` for that path of the API, or what it returns for the request's query."""

    def respond(route):
        query = dict(parse_qsl(urlsplit(route.request.url).query))
        route.fulfill(json=document(query) if callable(document) else document)

    page.route(re.compile(rf"/api/v1/{path}(\?|$)"), respond)


def drawn(page, title):
    plot = page.get_by_role("img", name=title, exact=True)
    plot.scroll_into_view_if_needed()
    expect(plot.locator("svg").first).to_be_visible()
    return plot


def traces(plot):
    """A drawn chart's named traces."""
    return {trace["name"]: trace for trace in plot.evaluate("plot => plot.data") if "name" in trace}


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)
