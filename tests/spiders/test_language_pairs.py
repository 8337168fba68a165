"""Several language pairs in one crawl."""

from collections import Counter

import pytest
from support.crawl_content import make_listing, make_subtitle
from support.loopback import LoopbackServer
from support.mock_opensubtitles import MockOpenSubtitles
from support.mock_services import MockAmara, MockCommons, MockOpus, MockTed

LANGS = ["--langs", "en-vi,en-pt_BR,pt_BR-zh_TW"]
AVAILABLE_CODES = {
    1: ["en", "pt-br", "vi", "zh-tw"],
    2: ["en", "vi", "zh-tw"],
    3: ["pt-br", "vi"],
    4: ["pt-br", "zh-tw"],
}
EXPECTED_LANGUAGES = [["en", "pt_BR", "vi", "zh_TW"], ["en", "vi"], ["pt_BR", "zh_TW"]]


def create_service(source):
    """Return the server, the arguments that select every work, and a substring of the URLs of subtitle files."""
    server = {"ted": MockTed, "amara": MockAmara, "commons": MockCommons, "opensubtitles": MockOpenSubtitles}[source]()
    for number, codes in AVAILABLE_CODES.items():
        match source:
            case "ted":
                server.add_talk(number, f"talk{number}", codes)
            case "amara":
                server.add_video(number, languages=codes)
            case "commons":
                server.add_media(number, f"Film{number}.webm", codes)
            case "opensubtitles":
                for code in codes:
                    server.add_upload(number, f"Film {number}", code)
    return server, *{
        "ted": ([f"talk{number}" for number in AVAILABLE_CODES], "full.vtt"),
        "amara": (["--team", "films"], "/subtitles/"),
        "commons": ([], "prop=revisions"),
        "opensubtitles": ([f"Film {number}" for number in AVAILABLE_CODES], "link-secret"),
    }[source]


@pytest.mark.parametrize("source", ["ted", "amara", "commons", "opensubtitles"])
def test_a_work_needs_any_pair_and_each_file_is_fetched_once(crawl, serve, source):
    server, targets, file_substring = create_service(source)
    serve(server)
    assert "2 works, 6 files (6 new)" in crawl(source, *targets, *LANGS, "--limit", 2, env=server.env).stderr
    result = crawl(source, *targets, *LANGS, env=server.env)

    works = crawl.list_works()
    assert [[code for work, code in works if work == name] for name in dict(works)] == EXPECTED_LANGUAGES
    assert len(server.find_requests(file_substring)) == 8
    assert "3 works, 8 files (2 new), 0 failures" in result.stderr
    assert "skipped 1: " in result.stderr
    assert len(server.find_requests("/talks/talk2")) <= 1  # the journal shows that it has no further pair


def test_opensubtitles_matches_every_language_to_one_stored_upload(crawl, serve):
    api = serve(MockOpenSubtitles())
    api.add_upload(1, "Film", "en", release="Disc", download_count=9000)
    api.add_upload(1, "Film", "zh-CN", release="Disc", download_count=9000)
    expected_ids = [api.add_upload(1, "Film", code) for code in ("en", "vi", "zh-CN")]
    crawl("opensubtitles", "Film", env=api.env)
    crawl("opensubtitles", "--popular", "--langs", "en-zh,en-vi", env=api.env)
    assert api.downloaded_ids == expected_ids


def test_opus_lists_and_downloads_each_pair(crawl, serve):
    opus = serve(MockOpus())
    for number, name, language in ((1, "News", "vi"), (2, "News", "zh_cn"), (3, "Laws", "vi")):
        opus.add_corpus(number, name, language)
    rows = [line.split("\t") for line in crawl("opus", "--langs", "en-vi,en-zh", env=opus.env).stdout.splitlines()]
    assert [(row[0], row[-1]) for row in rows] == [
        ("corpus", "langs"),
        ("Laws", "en-vi"),
        ("News", "en-vi"),
        ("News", "en-zh"),
    ]
    result = crawl("opus", "News", "Laws", "--langs", "en-vi,en-zh,en-zh_CN", env=opus.env)
    assert "Laws: OPUS has no such corpus for en-zh:" in result.stderr
    assert "3 files (3 new)" in result.stderr
    assert set(Counter(request.path for request in opus.find_requests(".zip")).values()) == {1}


def test_site_keeps_the_files_of_every_requested_language(crawl, serve):
    site = serve(LoopbackServer())
    site.pages = {f"/film.{code}.srt": make_subtitle(1, code) for code in ("en", "fr", "vi", "zh")}
    site.pages["/"] = make_listing(*site.pages)
    crawl("site", site.url, "--langs", "en-vi,en-zh,en-ja")
    assert sorted(crawl.read_manifest()) == [f"site/127.0.0.1/film.{code}.srt" for code in ("en", "vi", "zh")]
