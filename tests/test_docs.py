import re
import runpy
from pathlib import Path

import pytest

from actune.formulas.elementary import FUNCTIONS
from search_spaces import document
from service.submission import check

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_catalog_page_is_current():
    script = runpy.run_path(str(ROOT / "scripts/write_catalog.py"))
    assert script["TARGET"].read_text(encoding="utf-8") == script["text"]()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_formulas_page_is_true():
    exec(blocks("docs/formulas.md", "python")[0], {})
    exec("\n".join(blocks("docs/activations.md", "python")), {})
    assert len(check(document.parse(blocks("docs/formulas.md", "yaml")[0].encode()), {}, None).design.arms) == 5
    page = (ROOT / "docs/formulas.md").read_text(encoding="utf-8")
    assert set(FUNCTIONS) <= set(re.findall(r"`(\w+)", page))


def test_the_examples_run():
    names = {}
    exec(blocks("docs/activations.md", "python")[0], names)
    assert len(names["optimizer"].param_groups) == 2
    assert len(check(document.parse(blocks("docs/studies.md", "yaml")[0].encode()), {}, None).design.arms) == 7
