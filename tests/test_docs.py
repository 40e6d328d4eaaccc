import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("hw_*/README.md")]


def test_the_figures_are_those_of_the_results():
    figures = runpy.run_path(str(ROOT / "scripts/figures.py"))
    for page in figures["PAGES"]:
        text = page.read_text(encoding="utf-8")
        assert figures["filled"](text) == text, "run scripts/figures.py"
    assert figures["CHART"].read_text(encoding="utf-8") == figures["chart"]()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
