"""The review page in Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support.stored_corpus import make_shard, write_corpus

from corpuskit.corpus.dataset import write_dataset_files
from corpuskit.corpus.read import open_corpus
from corpuskit.pipeline.decisions import read_decisions

TIMEOUT_MS = 120_000
MARKUP = """</script><img src=x onerror="document.title='broken'"><b>&amp; {{ 7 * 7 }}"""
ARABIC = "Lan تشرب الشاي في السوق كل صباح."


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("the review page is tested in Chromium: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def open_page(browser, connect):
    """Open the page of a directory. It must raise no error, violate no policy, and request only its own server."""
    page, problems = browser.new_page(), []
    page.set_default_timeout(TIMEOUT_MS)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: "status of 400" in message.text or problems.append(message.text))

    def navigate(directory):
        client = connect(directory)
        page.on("request", lambda request: request.url.startswith(client.base_url) or problems.append(request.url))
        page.goto(client.url)
        return press_keys(page)

    yield navigate
    page.close()
    assert not problems


def press_keys(page, *keys):
    """Press `keys` without pauses, and wait until the page has handled them all."""
    for key in keys:
        page.keyboard.press(key)
    page.wait_for_selector("body[aria-busy=false]")
    return page


def list_entries(directory):
    return [(entry.action, entry.source) for entry in read_decisions(directory / "decisions.toml").entries]


def test_keyboard_review_and_apply(open_page, directory):
    page = open_page(directory)
    sources = page.locator("#pairs .side[lang=en]").all_inner_texts()
    press_keys(page, "d", "k", "d", "u", "ArrowDown", "e")
    page.get_by_label("Target text").fill(" ")
    expect(press_keys(page, "Enter", "d").locator("#message")).to_contain_text("must not be empty")
    page.get_by_label("Target text").fill("Đã sửa")
    press_keys(page, *" kd.", "Enter", "ArrowDown", "ArrowUp")
    assert list_entries(directory) == [("drop", sources[0]), ("keep", sources[1]), ("edit", sources[3])]
    expect(page.locator("#pairs [aria-current]")).to_contain_text("Đã sửa")
    assert page.locator("#neighbors li").count() == 7

    press_keys(page, "Shift+D")
    expect(page.locator("#document-counts")).to_have_text("2 of 60 pairs kept")
    press_keys(page, "u")
    page.get_by_role("button", name="Apply 3 decisions").click()
    page.get_by_role("button", name="All applied").wait_for()
    assert open_corpus(directory).stats["pairs"]["kept"] == 116
    press_keys(page, "u", "u", "u")
    assert list_entries(directory) == []
    expect(page.locator("#counts")).to_have_text("117 of 120 kept")


def test_search_queue_threshold_and_audit(open_page, directory):
    page = open_page(directory)
    page.get_by_label("Reason").select_option("junk")
    expect(press_keys(page).locator("#total")).to_have_text("1–1 of 1 pair")
    page.get_by_label("Reason").select_option("")
    press_keys(page, "Escape", "/", *"the", "Enter")
    assert {text.lower() for text in page.locator("#pairs mark").all_inner_texts()} == {"the"}
    page.get_by_label("Text", exact=True).fill("")

    # Decided pairs leave the queue, and turning the page must not skip others for that.
    press_keys(page, "Escape", "2", "d", "k", "ArrowRight")
    expect(page.locator("#total")).to_have_text("49–98 of 117 pairs")

    press_keys(page, "3")
    page.get_by_role("slider").fill("0.45")
    expect(press_keys(page).locator("#threshold-effect")).to_contain_text("kept pairs would be dropped")
    page.locator("#threshold-value").fill("0.1")
    expect(press_keys(page).locator("#threshold-effect")).to_have_text("1 dropped pair would be kept")
    page.get_by_role("button", name="Record as decisions").click()
    expect(press_keys(page).locator("#threshold-effect")).to_have_text("No pair changes status")

    press_keys(page, "4", *"yynyn", "u")
    expect(page.locator("#precision")).to_have_text("75.0%")


def test_markup_right_to_left_text_and_a_dataset_at_a_narrow_width(open_page, tmp_path):
    pairs = [(MARKUP, ARABIC), ("x" * 500, ARABIC)]
    shard = make_shard(pairs, ("en", "ar"), document=MARKUP)
    write_corpus(tmp_path / "dataset" / "en-ar", {"train": [shard]}, langs=["en", "ar"])
    write_corpus(tmp_path / "dataset" / "en-vi", {"train": [make_shard([("Tea.", "Trà.")])]})
    write_dataset_files(tmp_path / "dataset", ["en-ar", "en-vi"])
    page = open_page(tmp_path / "dataset")
    page.set_viewport_size({"width": 340, "height": 700})
    sides = page.locator("#details-sides .side")
    assert sides.all_inner_texts() == [MARKUP, ARABIC]
    assert [side.get_attribute("dir") for side in sides.all()] == ["ltr", "rtl"]
    assert page.locator("main img, #pairs b, #details b").count() == 0
    for key in "4321":
        assert press_keys(page, key).evaluate("document.documentElement.scrollWidth") <= 340

    page.get_by_label("Language pair").select_option("en-vi")
    press_keys(page, "k")
    assert list_entries(tmp_path / "dataset" / "en-vi") == [("keep", "Tea.")]
