"""The generated reference pages, and the links and paths that the documentation names."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]


def read_prose(path):
    return re.sub(r"(?ms)^```.*?^```", "", path.read_text(encoding="utf-8"))


def list_anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", read_prose(path))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_generated_reference_is_current():
    pages = runpy.run_path(str(ROOT / "scripts" / "generate_reference.py"))["render_pages"]()
    stale_names = [path.name for path, text in pages.items() if path.read_text(encoding="utf-8") != text]
    assert not stale_names, "the reference is stale: run `make reference` (python scripts/generate_reference.py)"


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_relative_links_resolve(page):
    prose = re.sub(r"`[^`\n]*`", "", read_prose(page))
    broken_links = []
    for name, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", prose):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(f"{name}#{anchor}")
    assert not broken_links


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_named_source_paths_exist(page):
    pattern = r"`((?:corpuskit|spiders|nmt_baselines|tests|scripts|benchmarks)/[\w/.-]*)`"
    assert not [name for name in re.findall(pattern, read_prose(page)) if not (ROOT / name).exists()]
