"""From a file to an answer, and back to it, in the browser."""

import re

from pages import answer, region
from playwright.sync_api import expect

ROWS = [f"{n % 7},{n % 11},{n // 4},{'ab'[n % 7 > 3]}" for n in range(120)]
TABLE = "\n".join(["age,<img src=x>,patient,outcome", *ROWS])
DROP = """(target, [name, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name));
  target.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def field(page, name):
    return page.locator(f"[name='{name}']")


def drop(page, name, text):
    expect(field(page, "source")).to_be_visible()
    page.get_by_text("Drop your data here").evaluate(DROP, [name, text])


def test_from_a_dropped_table_to_a_queued_study(page, server):
    page.goto("/#/new")
    drop(page, "broken.zip", TABLE)
    expect(page.get_by_text("is not a zip")).to_be_visible()
    drop(page, "bare.csv", "\n".join(ROWS))
    page.get_by_role("button", name="Set header").click()
    expect(field(page, "dataset.header")).to_be_focused()
    drop(page, "mes visites é #1.csv", TABLE)
    expect(region(page, "A sample of the data").locator("th")).to_have_text(TABLE.split("\n")[0].split(","))
    page.locator("select[name='dataset.target']").select_option("outcome")
    page.locator("select[name='dataset.group']").select_option("patient")
    expect(region(page, "How the data was read")).to_contain_text("30 groups of `patient`")
    expect(page.get_by_role("status")).to_contain_text(
        re.compile(r"About \d+ trials: 7 arms, 5 to 40 seeds.*CPU cores")
    )

    field(page, "resources.cpus").fill("999")
    for name, text in {"seeds": "3..9", "folds": "2", "margin": "0.05"}.items():
        field(page, name).fill(text)
    field(page, "frozen_control").check()
    page.get_by_role("button", name="Queue the study").click()
    expect(page.locator("h1")).to_have_text("mes visites é #1.csv mlp")
    expect(page.get_by_text(re.compile(r"0 of about \d+ trials.*to take about"))).to_be_visible()
    study = server.client.study(page.url.split("/")[-1])
    asked = [study.document["spec"][name] for name in ("seeds", "folds", "margin", "frozen_control")]
    assert asked == [{"min": 3, "max": 9}, 2, 0.05, True]

    page.goto("/#/new")
    drop(page, "mes visites é #1.csv", TABLE + "\n1,1,1,a")
    expect(page.get_by_text(re.compile(f"is used by the study .*{study.id}"))).to_be_visible()
    study.delete()
    field(page, "source").select_option("digits")
    field(page, "source").select_option(label="mes visites é #1.csv")
    page.get_by_role("button", name="Delete it").click()
    expect(field(page, "source")).not_to_contain_text("mes visites")
    assert not (server.data / "uploads/mes visites é #1.csv").exists()


def test_an_upload_shows_its_progress_and_can_be_cancelled(page, server):
    page.goto("/#/new")
    expect(page.get_by_role("status")).to_contain_text("trials:")
    network = page.context.new_cdp_session(page)
    network.send("Network.enable")
    slow = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 2**19}
    network.send("Network.emulateNetworkConditions", slow)
    drop(page, "slow.txt", "x" * 2**22)
    expect(page.get_by_text(re.compile(r"slow.txt: [\d.]+ .iB of 4 MiB"))).to_be_visible()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("Cancelled.")).to_be_visible()
    assert not (server.data / "uploads/slow.txt").exists()


def test_a_formulas_mistake_is_marked_in_both_forms(page, finished):
    page.goto("/#/new")
    page.get_by_text("More:").click()
    page.get_by_role("button", name="Type a formula").click()
    field(page, "activations.3.f").fill("x * (a $ x)")
    field(page, "activations.3.parameters").fill("a: 1")
    problem = page.locator("[data-path='activations.3.f']")
    expect(problem.locator("mark")).to_have_text("$")
    expect(problem.locator("p")).to_have_text("At position 8: '$' cannot be part of a formula")
    field(page, "activations.3.f").fill("x * sigmoid(a * x)")
    expect(page.get_by_role("status")).to_contain_text("9 arms")

    page.goto(f"/#/studies/{finished.id}")
    page.get_by_text("Extend this study").click()
    for name, text in {"activations": "gelu", "formula": "a $ x", "parameters": "a: 1", "seeds.max": "9"}.items():
        field(page, name).fill(text)
    field(page, "frozen_control").check()
    with page.expect_request("**/extend") as sent:
        page.get_by_role("button", name="Train what is new").click()
    expect(page.locator("[data-path='formula'] mark")).to_have_text("$")
    formula = {"name": "formula", "f": "a $ x", "parameters": {"a": 1}}
    assert sent.value.post_data_json == {"seeds": {"max": 9}, "activations": ["gelu", formula], "frozen_control": True}


def test_the_recommendation_comes_first_with_its_code_and_its_model(page, finished):
    board = finished.get("leaderboard")
    row = next(row for row in board["rows"] if row["arm"] == "fractional_softplus@late")
    board["recommendation"] |= {name: row[name] for name in ("arm", "adapt", "trial")}
    effect = {"delta": 0.001, "delta_low": -0.002, "delta_high": 0.004, "verdict": "equivalent"}
    board["learning"] = [{"arm": row["arm"], **effect, "sentence": "Frozen, it does as well.", "adapt": "frozen()"}]
    answer(page, f"studies/{finished.id}/leaderboard", board)
    page.context.grant_permissions(["clipboard-read"])
    page.goto(f"/#/studies/{finished.id}")
    card = page.locator("section.card:visible").first
    expect(card.locator("h2")).to_have_text("Recommended: fractional_softplus@late")
    card.get_by_role("button", name="Copy").click()
    assert page.evaluate("() => navigator.clipboard.readText()") == row["adapt"]
    with page.expect_download() as download:
        card.get_by_role("link", name="Download the model").click()
    assert download.value.suggested_filename == f"{finished.id}-fractional_softplus@late.safetensors"
    expect(page.get_by_text("The margin is 1.00 points")).to_be_visible()
    expect(region(page, "Learned against frozen")).to_contain_text("≈ equivalent+0.10")


def test_search_rename_and_the_log(page, server, finished):
    name = finished.document["name"]
    page.goto("/")
    search = page.get_by_label("Search studies")
    search.fill("no such study")
    expect(page.get_by_text("No study matches")).to_be_visible()
    search.fill("onerror five_classes completed")
    expect(region(page, "Studies").locator("tbody tr")).to_have_count(1)
    reason = finished.get("leaderboard")["recommendation"]["reason"]
    expect(region(page, "Studies").locator("td").nth(1).locator("div")).to_have_attribute("title", reason)
    region(page, "Studies").get_by_role("link").click()
    page.get_by_role("link", name="Log", exact=True).click()
    expect(region(page, "Log")).to_contain_text(finished.trials().id[0])
    page.go_back()
    try:
        page.get_by_role("button", name="Rename").click()
        page.get_by_label("New name").fill("onerror, renamed")
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("onerror, renamed")
        page.go_back()
        expect(search).to_have_value("onerror five_classes completed")
        expect(region(page, "Studies").get_by_role("link")).to_have_text("onerror, renamed")
    finally:
        finished.rename(name)
