import re

import httpx
import yaml
from pages import drawn
from playwright.sync_api import expect
from processes import eventually
from studies import slow

from service.web import assets


def test_the_link_works_once_and_its_cookie_is_guarded(visitor, server):
    visitor.goto(server.link)
    expect(visitor.locator("h1")).to_have_text("Studies")
    (cookie,) = visitor.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"], visitor.url) == (True, "Strict", f"{server.url}/")
    assert httpx.get(server.link).status_code == 401
    with httpx.Client(base_url=server.url, cookies={cookie["name"]: cookie["value"]}) as elsewhere:
        assert elsewhere.post("/api/v1/studies", content="dataset: digits").status_code == 403
        visitor.get_by_role("button", name="Sign out").click()
        expect(visitor.get_by_label("Token")).to_be_visible()
        assert elsewhere.get("/api/v1/studies").status_code == 401


def test_the_pages_files_are_kept_until_one_changes(server, tmp_path, monkeypatch):
    with httpx.Client(base_url=server.url, follow_redirects=True) as client:
        html = client.post("/sign-in", data={"token": server.token}).text
        script = client.get(re.search(r'src="(static/.*)"', html)[1])
    assert assets.edition() in html and "immutable" in script.headers["Cache-Control"]
    monkeypatch.setitem(assets.FILES, "app.js", tmp_path)
    assert assets.edition() not in html


def test_a_finished_study_and_its_trials(page, finished):
    name = finished.document["name"]
    page.goto("/")
    page.locator(f"a[href='#/studies/{finished.id}']").click()
    expect(page.locator("h1")).to_have_text(name)
    expect(page.locator(".lead")).to_have_text(finished.leaderboard().attrs["conclusion"])
    expect(page.get_by_role("region", name="Leaderboard").locator(".interval .span")).to_have_count(7)
    expect(page.get_by_role("region", name="Activation by placement").locator(".cell")).to_have_count(6)
    expect(page.get_by_role("region", name="Trials that diverged")).to_contain_text("not a finite number")
    expect(drawn(page, "Learning curves")).to_contain_text("=1+1 <img src=x")
    for title in (
        "Effect by depth",
        "Score against cost",
        "Search history",
        "What mattered",
        "Parallel coordinates",
    ):
        drawn(page, title)
    page.get_by_role("button", name="Later").click()
    expect(page.get_by_role("region", name="Trials", exact=True).locator("td").first).to_have_text("25")
    for arm, title in (
        ("fractional_softplus@late", "Learned parameters over epochs"),
        ("[2J@late", "Gates of site 2"),
    ):
        page.get_by_role("region", name="Leaderboard").get_by_role("link", name=arm).press("Enter")
        for figure in (title, "Site 2", "Decision regions"):
            drawn(page, figure)
        page.go_back()


def test_a_narrow_dark_screen(page, finished):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/")
    page.get_by_role("button", name="Dark").click()
    for path, ready in (("new", "trials:"), ("", "CPUs in use"), (f"studies/{finished.id}", "About this study")):
        page.goto(f"/#/{path}")
        expect(page.get_by_text(ready)).to_be_visible()
        assert page.evaluate("() => document.documentElement.scrollWidth") == 360
    assert page.evaluate("() => getComputedStyle(document.body).backgroundColor") == "rgb(18, 21, 25)"


def test_the_form_checks_counts_and_submits(page, server):
    page.goto("/#/new")
    page.get_by_text("More:").click()
    for name, text in {"seeds": "5", "training.lr": "0.05", "search.trials_per_arm": "8"}.items():
        page.locator(f"[name='{name}']").fill(text)
    expect(page.get_by_role("status")).to_contain_text("35 trials")
    page.locator("[name='training.lr']").fill("-1")
    expect(page.locator("[data-path='training.lr']")).to_have_text("must be above 0, got -1")
    expect(page.get_by_role("button", name="Queue the study")).to_be_disabled()
    page.locator("[name='training.lr']").fill("0.01..0.3 log")
    page.locator("[name='name']").fill("it's <i>: #1")
    expect(page.get_by_role("status")).to_contain_text("91 trials")
    written = yaml.safe_load(page.locator("aside pre").first.text_content())
    page.get_by_role("button", name="Queue the study").click()
    expect(page.locator("h1")).to_have_text("it's <i>: #1")
    spec = server.client.study(page.url.split("/")[-1]).document["spec"]
    assert (spec["name"], spec["training"]) == (written["name"], written["training"])
    for button, state in (("Pause", "paused"), ("Resume", "running"), ("Cancel", "cancelled")):
        page.get_by_role("button", name=button).click()
        expect(page.locator(".tag.state")).to_have_text(state)
    page.get_by_text("Extend this study").click()
    page.get_by_label("Seeds for every arm").fill("6")
    page.get_by_role("button", name="Train what is new").click()
    expect(page.get_by_text("of 98 trials")).to_be_visible()
    for button in ("Cancel", "Delete"):
        page.get_by_role("button", name=button).click()
    expect(page.locator("h1")).to_have_text("Studies")


def test_live_updates_keep_scroll_and_zoom(page, server):
    study = server.client.submit(slow(1, seeds=100))
    page.set_viewport_size({"width": 1280, "height": 500})
    page.goto(f"/#/studies/{study.id}")
    plot = drawn(page, "Learning curves")
    plot.locator(".nsewdrag").drag_to(
        plot.locator(".nsewdrag"), source_position={"x": 60, "y": 40}, target_position={"x": 200, "y": 160}, force=True
    )

    def view():
        return plot.evaluate(
            "p => [p.layout.xaxis.autorange, p.layout.xaxis.range, Math.round(p.getBoundingClientRect().top)]"
        )

    before, data = view(), plot.evaluate("plot => plot.data[1].y")
    eventually(lambda: plot.evaluate("plot => plot.data[1].y") != data)
    assert view() == before and before[0] is False
    study.delete()


def test_the_report_needs_no_server(visitor, finished, tmp_path):
    visitor.context.set_offline(True)
    visitor.goto(finished.export("html", tmp_path / "report.html").as_uri())
    expect(visitor.locator("h1")).to_have_text(finished.document["name"])
    expect(visitor.get_by_text(finished.document["execution"]["data"]["fingerprint"])).to_be_visible()
    drawn(visitor, "Learning curves")
    drawn(visitor, "Decision regions")
    visitor.get_by_role("link", name="fractional_softplus@late").click()
    drawn(visitor, "Learned parameters over epochs")


def test_swagger_ui_works_without_a_cdn(visitor):
    visitor.goto("/docs")
    operation = visitor.locator(".opblock", has=visitor.locator("[data-path='/healthz']"))
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table .response .response-col_status")).to_have_text("200")
    icon = visitor.locator("link[rel~=icon]").get_attribute("href")
    assert "//" not in icon and visitor.request.get(icon).ok
    assert visitor.request.get("/docs/__init__.py").status == 404
