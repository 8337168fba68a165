"""`tests/data/format_v1/crawl` was written by version 0.1.0, from the servers of `create_servers`.

Its site crawl was killed before `/films/second/`, its TED crawl had `--limit 1`, and its OPUS crawl was killed in the
middle of an archive. Keys and journal names depend on URLs, so each server acts as the HTTP proxy for a fixed host.
"""

import shutil
from pathlib import Path

import pytest
from support.crawl_content import make_listing, make_sentences, make_subtitle
from support.loopback import LoopbackServer
from support.mock_opensubtitles import MockOpenSubtitles
from support.mock_services import MockAmara, MockCommons, MockOpus, MockTed

STORED_CRAWL = Path(__file__).parents[1] / "data" / "format_v1" / "crawl"
ARGUMENTS = {
    "site": ["http://site.example/films/", "--license", "cc0-1.0"],
    "opensubtitles": ["The Ferry"],
    "ted": ["--year", "2020"],
    "amara": ["--team", "films"],
    "commons": [],
    "opus": ["Tatoeba", "Films"],
}


def create_servers(serve):
    server_classes = (LoopbackServer, MockOpenSubtitles, MockTed, MockAmara, MockCommons, MockOpus)
    servers = {source: serve(server_class()) for source, server_class in zip(ARGUMENTS, server_classes, strict=True)}
    for source, server in servers.items():
        server.proxy_url, server.url = server.url, f"http://{source}.example"
    site, opensubtitles, ted, amara, commons, opus = servers.values()
    site.pages = {
        "/films/": make_listing("first/"),
        "/films/first/": make_listing("film.en.srt", "film.vi.srt", "../second/"),
        "/films/second/": make_listing("film.en.srt", "film.vi.srt"),
    }
    for number, name in ((21, "first"), (31, "second")):
        site.pages |= {f"/films/{name}/film.{code}.srt": make_subtitle(number, code) for code in ("en", "vi")}
    opensubtitles.add_pair(22, "The Ferry")
    ted.add_talk(20, "untranslated", ["en"])
    ted.add_talk(23, "first")
    ted.add_talk(33, "second")
    ted.add_sitemap(2020, "untranslated", "first", "second")
    amara.add_video(24)
    amara.videos["video24"]["title"] = "A title"
    commons.add_media(25, "Market.webm")
    opus.add_corpus(26, "Tatoeba")
    opus.add_corpus(36, "Films")
    return servers


def get_environment(server):
    return {"http_proxy": server.proxy_url, **getattr(server, "env", {})}


def test_clean_reads_every_file_with_its_origin_and_license(clean):
    provenance = {
        21: ("http://site.example/films/first/film.vi.srt", "cc0-1.0"),
        22: ("https://subtitles.example/vi/9001", "unknown"),
        23: ("http://ted.example/talks/first?language=vi", "cc-by-nc-nd-4.0"),
        24: ("http://amara.example/api/videos/video24/languages/vi/subtitles/?format=srt", "unknown"),
        25: ("http://commons.example/w/index.php?title=TimedText%3AMarket.webm.vi.srt&oldid=4321", "cc-by-sa-4.0"),
        26: ("http://opus.example/OPUS-Tatoeba/v1/moses/en-vi.txt.zip", "cc-by-2.0"),
    }
    corpus = clean(STORED_CRAWL)
    assert {(*row["translation"].values(), row["origin"], row["license"]) for row in corpus.kept} == {
        (*pair, *origin_and_license)
        for number, origin_and_license in provenance.items()
        for pair in zip(make_sentences(number, "en"), make_sentences(number, "vi"), strict=True)
    }


@pytest.mark.parametrize(
    ("source", "expected_summary", "forbidden_requests"),
    [
        ("site", "4 files (2 new)", ["/first/"]),
        ("opensubtitles", "2 files (0 new)", ["/download"]),
        ("ted", "4 files (2 new)", ["untranslated", "first", "50023"]),
        ("amara", "2 files (0 new)", ["/subtitles/"]),
        ("commons", "2 files (0 new)", ["revisions"]),
        ("opus", "2 files (1 new)", ["OPUS-Tatoeba"]),
    ],
)
def test_crawl_resumes_without_repeating_requests(crawl, serve, source, expected_summary, forbidden_requests):
    # `copyfile` does not preserve modification times, by which the journals would have expired.
    shutil.copytree(STORED_CRAWL, crawl.directory, copy_function=shutil.copyfile)
    server = create_servers(serve)[source]

    result = crawl(source, *ARGUMENTS[source], env=get_environment(server))

    assert f"{expected_summary}, 0 failures" in result.stderr
    assert not [request.target for substring in forbidden_requests for request in server.find_requests(substring)]
    manifest = crawl.read_manifest(allow_updates=True)
    if source == "opus":
        assert [request.headers["Range"] for request in server.find_requests("OPUS-Films")] == ["bytes=399-"]
        archive = (crawl.directory / "opus/Films/v1/en-vi.txt.zip").read_bytes()
        assert archive == server.pages["/OPUS-Films/v1/moses/en-vi.txt.zip"]
        assert manifest["opus/Tatoeba/v1/en-vi.txt.zip"]["license"] == "cc-by-2.0-fr"
