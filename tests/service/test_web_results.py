"""A study's view. Large and unusual studies are the shared one's documents, altered on their way to the page."""

import base64
import io
import random

import pytest
from pages import answer, drawn, region, sign_in, traces, visit
from PIL import Image
from playwright.sync_api import expect

from actune.units import Direction, Units

RMSE = {"metric": "rmse", "units": {"label": "RMSE", "direction": "lower", "percent": False, "unit": ""}}
PLACEMENTS = ["all", "early", "late", "sites:1", "sites:2", "sites:10"]


@pytest.fixture
def path(finished):
    return f"studies/{finished.id}"


def many_arms(finished):
    """Thirty arms by RMSE, the last in the spec being the best, and a baseline."""
    board = finished.get("leaderboard")
    sound = next(row for row in board["rows"] if row["role"] == "baseline")
    rows = [sound | {"val_score": 50.0, "test_score": 50.0}]
    for index, (label, placement) in enumerate((label, place) for label in "abcde" for place in PLACEMENTS):
        delta = 14.5 - index
        which = {"arm": f"{label}@{placement}", "role": "activation", "label": label, "placement": placement}
        scores = {"val_score": 50 + delta, "test_score": 50 + delta, "verdict": "better" if delta < 0 else "worse"}
        rows.append(sound | which | scores | {"delta": delta, "delta_low": delta - 0.1, "delta_high": delta + 0.1})
    bands = {row["arm"]: dict.fromkeys(("mean", "low", "high"), (80, row["val_score"])) for row in rows}
    curves = RMSE | {"arms": [{"arm": arm, "curves": {"val_rmse": band}} for arm, band in bands.items()]}
    rows[15]["verdict"] = "equivalent"
    rows[1] |= {"verdict": "unstable", "runs": 0, "diverged": 3, "delta": None, "delta_low": None}
    return board | RMSE | {"rows": sorted(rows, key=lambda row: row["val_score"])}, curves


def searched(finished):
    """A search by RMSE, latency and parameters. Trial 40 is on the front only by its parameters."""
    kept = finished.get("leaderboard")["rows"][0]["trial"]
    results = {10: (3.0, 0.021, 900), 20: (2.0, 0.023, 5000), 30: (4.0, 0.026, 1000), 40: (3.5, 0.025, 100)}
    params = {f"site.{site}": "fractional_softplus" for site in range(1, 7)}
    history = [
        {"trial": kept, "number": number, "state": "completed", "params": params}
        | dict(zip(("val_score", "latency_ms", "parameters"), result, strict=True))
        for number, result in results.items()
    ]
    history.append({"trial": kept, "number": 50, "state": "diverged", "params": params, "val_score": None})
    arms = [{"arm": "search", "budget": 5, "history": history, "importances": {}}]
    front = [history[1], history[0], history[3]]
    return RMSE | {"objectives": ["rmse", "latency", "parameters"], "arms": arms, "pareto": front}


def test_numbers_are_written_as_python_writes_them(page):
    draw = random.Random(0)
    values = [0, 0.125, 0.97125, 0.00125, 99.5, 99.49, 9999.5, 9.99996, 9.9996e-5, 1e-4, 1e12, 1234.5]
    values += [draw.choice((-1, 1)) * 10 ** draw.uniform(-9, 14) for _ in range(300)]
    page.goto("/")
    for percent in (True, False):
        units = Units(label="", direction=Direction.LOWER, percent=percent)
        written = page.evaluate(
            """async ([units, values]) => {
              const { score, difference } = await import("/static/parts/units.js");
              return values.map((value) => [score(units, value), difference(units, value)]);
            }""",
            [{"percent": percent}, values],
        )
        assert written == [[units.score(value), units.difference(value)] for value in values]


def test_many_arms_by_a_metric_where_lower_is_better(page, finished, path):
    board, curves = many_arms(finished)
    answer(page, f"{path}/leaderboard", board)
    answer(page, f"{path}/curves", curves)
    page.goto(f"/#/{path}")
    best = region(page, "Leaderboard").locator("tbody tr").first
    for text in ("e@sites:10", "▼ better", "-14.5", "35.500"):
        expect(best).to_contain_text(text)
    assert "accuracy" not in region(page, "Leaderboard").inner_text()
    colours = page.locator(".board .tag").evaluate_all("tags => tags.map(tag => getComputedStyle(tag).color)")
    assert len(set(colours)) == 4  # better, worse, equivalent, and the baseline's

    heat = region(page, "Activation by placement")
    expect(heat.locator("th")).to_have_text(["Activation", *PLACEMENTS])
    expect(heat.locator("td").nth(1)).to_have_text("diverged")
    assert "--better" in heat.get_by_text("▼ -14.5").get_attribute("style")
    assert "--worse" in heat.get_by_text("▲ +13.5").get_attribute("style")

    lines = traces(drawn(page, "Learning curves"))
    visible = [name for name, line in lines.items() if line["visible"] is True]
    assert visible == ["baseline", *(row["arm"] for row in board["rows"][:7])]
    assert lines["e@sites:10"]["y"] == [80, 35.5]
    expect(page.get_by_text("the best 7 of 30 arms")).to_be_visible()
    markers = traces(drawn(page, "Score against cost"))
    assert len({str(line["line"]) for line in lines.values()}) == 31
    assert len({str(point["marker"]) for point in markers.values()}) == 30


def test_a_front_of_three_objectives_and_its_history(page, finished, path):
    search = searched(finished)
    answer(page, f"{path}/search", search)
    page.goto(f"/#/{path}")
    history = traces(drawn(page, "Search history"))
    assert history["completed"]["x"] == [10, 20, 30, 40]
    assert history["best so far"]["y"] == [3, 2, 2, 2, 2]
    assert history["diverged"]["yaxis"] == "y2"  # at 0 it would look like the best
    assert traces(drawn(page, "Parallel coordinates"))["best tenth"]["y"][-2] == 0
    expect(region(page, "Pareto front").get_by_role("link")).to_have_text(["20", "10", "40"])
    for title, steps in (("Front by parameters", [3.5, 3, 2]), ("Front by inference ms", [3, 2])):
        plot = drawn(page, title)
        assert traces(plot)["best at this cost"]["y"] == steps
        assert plot.locator(".xtick").count() >= 3
    plot.locator(".point").last.click(force=True, delay=50)
    expect(page).to_have_url(f"/#/trials/{search['pareto'][0]['trial']}")


def test_every_diverged_trial_is_listed_with_its_settings(page, finished, path):
    page.goto(f"/#/{path}")
    diverged = finished.trials().query("state == 'diverged'")
    assert len(diverged) > 10
    expect(page.get_by_role("heading", name=f"{len(diverged)} trials diverged")).to_be_visible()
    listed = region(page, "Trials that diverged").locator("tbody tr")
    expect(listed.get_by_role("link")).to_have_text([str(number) for number in diverged.number])
    expect(listed.filter(has_text="momentum").filter(has_text="not a finite number")).to_have_count(len(diverged))


def test_code_can_be_copied(page, finished, path):
    page.context.grant_permissions(["clipboard-read"])
    page.goto(f"/#/{path}")
    page.get_by_text("Notes and code for each arm").click()
    page.get_by_role("button", name="Copy", exact=True).first.click()
    copied = page.evaluate("() => navigator.clipboard.readText()")
    assert copied in set(finished.leaderboard().adapt)


def png():
    file = io.BytesIO()
    Image.new("RGB", (6, 4), "red").save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def test_each_kind_of_picture(page, finished, path):
    def show(**picture):
        answer(page, r"trials/\w+/activations", {"epochs": [], "x": [], "sites": [], "picture": picture})
        page.goto("/#/compare")
        page.goto(f"/#/trials/{trial}")

    trial = finished.get("leaderboard")["rows"][0]["trial"]
    show(kind="confusion", classes=["<b>cat", "dog"], counts=[[30, 10], [0, 7]])
    plot = drawn(page, "Confusion matrix")
    expect(plot.locator(".ytick")).to_contain_text(["<b>cat", "dog"])
    assert plot.evaluate("plot => plot.data[0].z") == [[0.75, 0.25], [0, 1]]
    show(kind="scatter", target="price", true=[1, 2], predicted=[1.5, 2.5])
    plot = drawn(page, "Predicted against true")
    expect(plot.locator(".xtitle")).to_have_text("true price")
    assert plot.evaluate("plot => [plot.data[1].x, plot.data[1].y]") == [[1, 2], [1.5, 2.5]]
    show(kind="image", fitted=png(), original=png())
    expect(page.get_by_alt_text("The fitted image")).to_have_js_property("naturalWidth", 6)
    show(kind="text", prompt="To be", sample=", or <img src=x>")
    expect(region(page, "Sample text")).to_have_text("To be, or <img src=x>")
    page.goto(f"/#/{path}")
    expect(page.get_by_text("What the model wrote")).to_contain_text("From ")


def test_back_returns_to_the_same_page_of_a_list(page, finished, path):
    def studies(query):
        number = int(query.get("cursor", 0))
        return {"items": [finished.document | {"name": f"on page {number}"}], "next": str(number + 1)}

    answer(page, "studies", studies)
    page.goto("/")
    for number in (1, 2):
        page.get_by_role("button", name="Older").click()
        expect(page.get_by_role("link", name=f"on page {number}")).to_be_visible()
    page.get_by_role("link", name="on page 2").click()
    page.get_by_role("button", name="Later").click()
    link = region(page, "Trials").get_by_role("link", name="30", exact=True)
    link.click()
    expect(page.get_by_text("← The study")).to_be_visible()
    page.go_back()
    expect(link).to_be_in_viewport()
    page.go_back()
    page.get_by_role("button", name="Newer").click()
    expect(page.get_by_role("link", name="on page 1")).to_be_visible()


def test_two_studies_side_by_side(page, finished, path):
    other = finished.document | RMSE | {"id": "other", "name": "the other"}
    other["spec"] = other["spec"] | {"training": other["spec"]["training"] | {"epochs": 7}}
    answer(page, "studies", {"items": [other, finished.document], "next": None})
    answer(page, "studies/other", other)
    answer(page, "studies/other/leaderboard", many_arms(finished)[0])
    page.goto(f"/#/compare?a={finished.id}")
    page.get_by_label("Study B").select_option("other")
    expect(region(page, "What differs").locator("td")).to_have_text(["training.epochs", "3", "7"])
    expect(page.get_by_text("The metrics differ")).to_be_visible()
    row = region(page, "Arms of both studies").get_by_role("row", name="e@sites:10")
    expect(row.locator("td")).to_contain_text(["e@sites:10", "not in the study", "▼ better", "35.500"])


def test_on_a_phone(browser, server, finished, path):
    with visit(browser, server, viewport={"width": 360, "height": 700}, has_touch=True, is_mobile=True) as page:
        sign_in(page, server.token)
        answer(page, f"{path}/search", searched(finished))
        page.goto(f"/#/{path}")
        labels = drawn(page, "Parallel coordinates").locator(".annotation text, .xtick text")
        boxes = labels.evaluate_all("labels => labels.map(label => label.getBoundingClientRect().toJSON())")
        for index, a in enumerate(boxes):
            for b in boxes[:index]:
                assert a["left"] >= b["right"] or b["left"] >= a["right"] or abs(a["top"] - b["top"]) >= a["height"]

        plot = drawn(page, "Learning curves")
        box, top = plot.locator(".nsewdrag").bounding_box(), page.evaluate("() => scrollY")
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] - 10
        screen = page.context.new_cdp_session(page)
        for step, kind in enumerate(["touchStart", *["touchMove"] * 6]):
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y - 20 * step}]})
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        page.wait_for_function("top => scrollY > top + 50", arg=top)
        assert plot.evaluate("plot => plot.layout.yaxis.autorange") is True

        page.goto("/#/new")
        page.get_by_text("More:").click()
        expect(page.get_by_role("button", name="Queue the study")).to_be_in_viewport()
