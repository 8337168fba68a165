import os
import shutil
from collections import Counter

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright
from support.builders import CorpusOutput, write_moses
from support.grammar import generate_sentence_pairs
from support.stored_corpus import write_stats

import corpuskit
from corpuskit.corpus.report import write_report

MARKUP = """</script></td><img src=x onerror="document.title='broken'"><b>'"&amp; {{ 7 * 7 }}"""
STEP_TIME_MAP = [
    {"source_ms": 0, "target_ms": 1000},
    {"source_ms": 9000, "target_ms": 10_000},
    {"source_ms": 9001, "target_ms": 30_001},
]


def make_pairs(sources, document="film.srt"):
    rows = pl.DataFrame({"en": sources}, {"en": pl.String})
    return rows.select(
        translation=pl.struct("en", vi="Tiếng Việt: " + pl.col("en")),
        document=pl.lit(document),
        position=pl.int_range(1, pl.len() + 1),
        start_ms=pl.lit(3_725_000),
        score=pl.lit(0.9, pl.Float32),
    )


def make_document(name, found, kept, time_map=None):
    timing = {"confidence": 0.9, "method": "time", "paired_share": 0.8}
    row = {"document": name, "target_document": f"vi/{name}", "pairs": found, "kept": kept, "time_map": time_map}
    return row | (timing if time_map else dict.fromkeys(timing))


def build_report(directory, kept, dropped, documents, rejected_files, **stats):
    """Write a corpus from lists of shards, and return the path of its report."""
    for name, shards in (("data/train", kept), ("rejected/pairs", dropped)):
        (directory / name).parent.mkdir(parents=True)
        for index, shard in enumerate(shards):
            shard.write_parquet(directory / f"{name}-{index:05}.parquet")
    pl.DataFrame(documents).write_parquet(directory / "documents.parquet")
    files = pl.DataFrame(rejected_files, dict.fromkeys(("document", "reason", "detail"), pl.String), orient="row")
    files.write_parquet(directory / "rejected" / "files.parquet")
    reasons = Counter(reason for shard in dropped for reason in shard["reason"])
    kept_count = sum(map(len, kept))
    stats |= {
        "files": {"found": 8 + len(files), "used": 8, "rejected": Counter(files["reason"])},
        "pairs": {"found": kept_count + reasons.total(), "kept": kept_count, "rejected": reasons},
        "splits": {"train": kept_count},
    }
    write_stats(directory, **stats)
    write_report(directory)
    return directory / "report.html"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("the report is tested in Chromium: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def open_report(browser):
    """Open a report, which must log no error and request no other resource."""
    page = browser.new_page(offline=True)
    requests, errors, expected_requests = [], [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))

    def navigate(path):
        expected_requests.append(path.as_uri())
        page.goto(path.as_uri())
        return page

    yield navigate
    page.close()
    assert (requests, errors) == (expected_requests, [])


@pytest.fixture(scope="module")
def small_report(tmp_path_factory):
    dropped = make_pairs(["Left out.", MARKUP, "Again."], MARKUP).with_columns(
        reason=pl.Series(["junk", MARKUP, "duplicate"]),
        reason_score=pl.Series([0.2504, None, None], dtype=pl.Float32),
    )
    return build_report(
        tmp_path_factory.mktemp("báo cáo"),
        [make_pairs([MARKUP, *(f"Line {index}." for index in range(16))])],
        [dropped],
        [
            make_document("ep10.srt", 1200, 1100, STEP_TIME_MAP),
            make_document("ep9.srt", 90, 9, STEP_TIME_MAP[:1]),
            make_document("news.en", 300, 300),
            make_document(MARKUP, 0, 0, STEP_TIME_MAP[:2]),
        ],
        [(MARKUP, MARKUP, MARKUP)],
        filters={
            "junk": {"description": "Mostly symbols.", "threshold": 0.25},
            MARKUP: {"description": MARKUP, "threshold": None},
        },
        notes=[MARKUP],
        noise_estimates=[{"input": MARKUP, "pairs": 1200, "noise_rate": 0.125}],
        embeddings={"model": MARKUP, "encoder": None},
        test_sets=[MARKUP],
        settings={MARKUP: MARKUP},
        sources=[{"origin": MARKUP, "license": MARKUP, "pairs": 17}],
    )


def test_the_report_shows_the_funnel_the_reasons_and_the_time_maps(open_report, small_report):
    page = open_report(small_report)
    assert page.inner_text("h1") == "17 of 20 pairs kept"
    assert page.locator("#funnel b").all_inner_texts() == ["9", "8", "20", "18", "17", "17"]
    junk = page.locator("details", has_text="Mostly symbols. threshold 0.25")
    expect(junk.get_by_text("Tiếng Việt: Left out.")).to_be_hidden()
    junk.locator("summary").click()
    expect(junk.get_by_text("Tiếng Việt: Left out.")).to_be_visible()
    expect(junk).to_contain_text("1:02:05")
    assert junk.locator(".filter-score").all_inner_texts() == ["Filter score > 0.25", "0.2504"]
    assert page.locator(".filter-score").count() == 2
    assert page.locator("#noise td.number").all_inner_texts() == ["1,200", "12.5%"]
    expect(page.locator("#noise")).to_contain_text("sentence encoder not used")
    expect(page.locator("figure", has_text="Pair score").get_by_title("17 kept, 3 dropped")).to_be_visible()
    expect(page.locator("#documents tr", has_text="+1.0 to +21.0 s").locator("polyline")).to_be_visible()


def test_markup_is_escaped(open_report, small_report):
    page = open_report(small_report)
    assert page.title() == "Corpus report, en-vi"
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    for selector in ("header", "#notes", "#noise", "#reasons", "#kept", "#documents", "#rejected-files", "#provenance"):
        assert MARKUP in page.text_content(selector)


def test_documents_can_be_sorted_and_searched(open_report, small_report):
    page = open_report(small_report)

    def get_visible_names():
        return page.locator("#documents tbody tr:visible bdi:first-child").all_inner_texts()

    def sort_by_column(heading):
        page.locator("#documents th", has_text=heading).click()
        return get_visible_names()

    assert sort_by_column("Pairs") == [MARKUP, "ep9.srt", "news.en", "ep10.srt"]
    assert sort_by_column("Pairs") == ["ep10.srt", "news.en", "ep9.srt", MARKUP]
    assert sort_by_column("Document") == [MARKUP, "ep9.srt", "ep10.srt", "news.en"]
    assert sort_by_column("Time map")[2:] == ["ep10.srt", "news.en"]
    assert sort_by_column("Time map")[::3] == ["ep10.srt", "news.en"]
    page.get_by_label("Find a document").fill("EP9")
    assert get_visible_names() == ["ep9.srt"]


def test_an_empty_corpus_has_a_report(open_report, tmp_path):
    page = open_report(build_report(tmp_path, [make_pairs([])], [], [], []))
    assert page.inner_text("h1") == "0 of 0 pairs kept"
    assert "not checked against any test set" in page.inner_text("header")


def test_a_large_corpus_gives_a_small_deterministic_page_with_every_reason(tmp_path):
    kept = make_pairs([f"Line {index}." for index in range(3000)])
    common = make_pairs(["x" * 20_000] * 100).with_columns(reason=pl.lit("too_long"))
    rare = make_pairs(["A rare error."]).with_columns(reason=pl.lit("numbers"))
    documents = [make_document(f"film {index}.srt", 5000, index, STEP_TIME_MAP) for index in range(5000)]
    files = [(f"{index}.mkv", "not_text", "a video") for index in range(5000)] + [("z.srt", "empty", "no cues")]
    path = build_report(tmp_path, [kept] * 12, [rare, *[common] * 12], documents, files)
    page = path.read_text(encoding="utf-8")
    assert len(page) < 1_500_000
    for text in ("A rare error.", "z.srt", "film 7.srt", "estimated from a sample", "2,000 of 5,000", "500 of 5,001"):
        assert text in page
    write_report(tmp_path)
    assert path.read_text(encoding="utf-8") == page


def test_a_rejected_pair_stores_the_score_of_its_filter(tmp_path):
    pairs = generate_sentence_pairs(20)
    long_pair, question = ("Far too long. " * 120 + "End.", "Dài quá rồi. " * 120 + "Hết."), ("Who??", "Ai vậy??")
    inputs = write_moses(tmp_path / "in", [*pairs, pairs[0], long_pair, question])
    custom_filter = corpuskit.Filter(
        "questions", lambda batch: pl.col("source").str.count_matches("?", literal=True), threshold=1
    )
    corpus = corpuskit.clean(inputs, "en-vi", tmp_path / "corpus", filters=[custom_filter], jobs=1)
    scores = {row["reason"]: row["reason_score"] for row in CorpusOutput(corpus.directory).dropped}
    assert scores.items() >= {"duplicate": None, "too_long": len(long_pair[0]), "questions": 2}.items()
    assert f'filter-score">{len(long_pair[0])}<' in (corpus.directory / "report.html").read_text(encoding="utf-8")


def test_without_reason_scores_the_report_uses_a_kept_filter_column(tmp_path):
    rejected = make_pairs(["$$$"]).with_columns(reason=pl.lit("junk"), junk=pl.lit(0.75))
    filters = {"junk": {"description": "", "threshold": 0.5}}
    path = build_report(tmp_path, [make_pairs(["Kept."])], [rejected], [], [], filters=filters)
    assert 'filter-score">0.75<' in path.read_text(encoding="utf-8")
