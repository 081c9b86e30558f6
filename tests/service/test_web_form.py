"""The form for a new study, and the buttons and form on a study's view."""

import pytest
import yaml
from pages import answer, region
from playwright.sync_api import expect


def field(page, name):
    return page.locator(f"[name='{name}']")


def problem(page, name):
    return page.locator(f"[data-path='{name}']")


def written(page):
    return yaml.safe_load(page.locator("aside pre").first.text_content())


def open_form(page, address="new"):
    page.goto(f"/#/{address}")
    expect(page.get_by_role("status")).to_contain_text("trials:")
    page.get_by_text("More:").click()


def paste(page, text):
    if not page.get_by_label("A study, as YAML").is_visible():
        page.get_by_text("Paste a spec").click()
    page.get_by_label("A study, as YAML").fill(text)
    page.get_by_role("button", name="Fill in the form").click()


@pytest.fixture(scope="module")
def shop(server):
    rows = [f"{n % 7},{n % 11},{'ab'[n % 2]},{n * 1.37:.2f}" for n in range(120)]
    (server.data / "shop.csv").write_text("\n".join(['age,"visits, all",kind,spent', *rows]))
    return "shop.csv"


def test_from_a_table_to_a_study_by_picking_columns(page, shop):
    page.goto("/#/new")
    field(page, "source").select_option(label="another path on the server…")
    field(page, "dataset.path").fill(shop)
    expect(problem(page, "dataset.target")).to_have_text("Choose the column to predict.")
    page.locator("select[name='dataset.target']").select_option("spent")
    understood = region(page, "How the data was read")
    expect(understood).to_contain_text("RMSE (lower is better)")
    ignored = page.get_by_role("group", name="columns to ignore")
    ignored.get_by_label("visits, all").check()
    expect(understood).to_contain_text("visits, all: listed under")
    expect(ignored.locator("label")).to_have_text(["age", "visits, all", "kind", "spent"])
    dataset = {"name": "table", "path": shop, "target": "spent", "ignore": ["visits, all"]}
    assert written(page) == {"dataset": dataset, "activations": ["gelu", "fractional_relu", "gated"]}
    expect(field(page, "training.lr")).to_be_hidden()

    page.get_by_text("More:").click()
    expect(field(page, "training.optimizer")).to_have_attribute("placeholder", "adamw")
    field(page, "metric").select_option("mae")
    expect(understood).to_contain_text("MAE")
    field(page, "task").select_option("classification")
    field(page, "dataset.target").select_option("kind")
    expect(understood).to_contain_text("a (60), b (60)")
    field(page, "seeds").fill("3..9")
    assert (written(page)["seeds"], written(page).get("metric")) == ({"min": 3, "max": 9}, None)


def test_each_mistake_is_shown_at_its_field(page, shop):
    open_form(page)
    paste(page, "dataset: [")
    expect(page.get_by_text("not valid YAML")).to_be_visible()
    spec = {
        "dataset": {"name": "table", "path": shop, "target": "spnt"},
        "activations": [{"name": "gated", "granularity": "lyer"}],
        "placements": ["erly", "lte"],
        "training": {"lr": -1, "epochs": 0},
        "priority": "high",
    }
    paste(page, yaml.safe_dump(spec))
    expected = {
        "dataset.target": "did you mean `spent`",
        "activations.0.granularity": "did you mean `layer`",
        "training.lr": "must be above 0",
        "training.epochs": "got 0",
        "priority": "valid integer",
        "placements": "did you mean `late`",
    }
    for name, words in expected.items():
        expect(problem(page, name)).to_contain_text(words)
        expect(field(page, name)).to_have_attribute("aria-invalid", "true")
    expect(problem(page, "placements").locator("p")).to_have_count(2)
    expect(page.locator("[aria-invalid=true]")).to_have_count(len(expected))
    page.get_by_role("status").get_by_role("button", name="placements", exact=True).click()
    expect(field(page, "placements")).to_be_focused()


def test_what_was_typed_outlives_reload_back_presets_and_a_copy(page, finished):
    def typed_is_there():
        expect(field(page, "name")).to_have_value("mine")
        expect(field(page, "training.epochs")).to_have_value("3 | 4")

    open_form(page, "new/demo")
    field(page, "name").fill("mine")
    field(page, "training.epochs").fill("3 | 4")
    page.reload()
    typed_is_there()
    page.get_by_role("link", name="Studies").click()
    expect(page.locator("h1")).to_have_text("Studies")
    page.go_back()
    typed_is_there()
    field(page, "preset").select_option("regression")
    expect(field(page, "source")).to_have_value("diabetes")
    typed_is_there()

    page.goto(f"/#/studies/{finished.id}")
    page.get_by_role("link", name="Copy into the form").click()
    expect(page.get_by_role("status")).to_contain_text(f"{len(finished.leaderboard())} arms")
    assert written(page)["training"] == finished.document["spec"]["training"]
    page.get_by_role("button", name="Bring back what I had typed").click()
    typed_is_there()
    page.get_by_role("button", name="Start over").click()
    expect(field(page, "name")).to_have_value("regression")


def test_a_presets_label_goes_when_its_settings_change(page):
    open_form(page, "new/zamora_toy")
    expect(field(page, "activations.3.label")).to_have_value("frozen at 1")
    field(page, "activations.3.learn").fill("true")
    expect(field(page, "activations.3.label")).to_have_value("")
    expect(page.get_by_role("status")).to_contain_text("fractional_softplus(order=1)")
    field(page, "activations.3.label").fill("mine")
    field(page, "activations.3.order").fill("0.5")
    assert written(page)["activations"][3]["label"] == "mine"


def test_doubtful_studies_get_a_warning(page):
    sent, asked = [], []
    page.route("**/api/v1/studies", lambda route: (sent.append(route.request), route.abort()))
    open_form(page)
    field(page, "training.lr").fill("0.05")
    field(page, "name").press("Enter")
    expect(page.get_by_text("Enter does not queue the study")).to_be_visible()
    field(page, "search.trials_per_arm").fill("5")
    expect(page.get_by_role("status")).to_contain_text("nothing is tuned")
    remove = page.get_by_role("button", name="Remove")
    remove.first.dblclick()
    expect(remove).to_have_count(2)
    for _ in range(2):
        remove.first.click()
    expect(page.get_by_role("status")).to_contain_text("no activation to compare")
    assert not sent
    page.on("dialog", lambda dialog: asked.append(dialog.message))
    page.get_by_role("button", name="Queue the study").click()
    expect(page.get_by_role("status")).to_have_text("The server is not answering.")
    assert len(sent) == 1 and "no activation to compare" in asked[0]


def test_extend_offers_only_what_can_be_added(page, finished):
    answer(page, f"studies/{finished.id}/search", finished.get("search") | {"arms": []})
    page.goto(f"/#/studies/{finished.id}")
    page.get_by_text("Extend this study").click()
    expect(page.get_by_label("Tune trials per arm")).to_have_count(0)
    page.get_by_role("button", name="Train what is new").click()
    expect(page.get_by_text("Fill in what to add.")).to_be_visible()
    page.get_by_label("More placements").fill("erly")
    page.get_by_role("button", name="Train what is new").click()
    expect(problem(page, "placements")).to_contain_text("did you mean `early`")


def test_a_double_click_on_pause_only_pauses(page, finished):
    study, moves = finished.document | {"state": "running"}, []

    def move(route):
        moves.append(route.request.url.rpartition("/")[2])
        study["state"] = "paused"
        route.fulfill(json=study)

    answer(page, f"studies/{finished.id}", lambda _: study)
    page.route(lambda url: url.endswith(("/pause", "/resume")), move)
    page.goto(f"/#/studies/{finished.id}")
    page.get_by_role("button", name="Pause").click()
    # The second click of a double one lands on the button that has taken the first one's place.
    page.get_by_role("button", name="Resume").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(page.get_by_text("About this study")).to_be_visible()
    page.evaluate("() => fetch('healthz')")  # any request that the click made has been seen by now
    assert moves == ["pause"]
