import json
import random
import time

import pytest
from support.crawl_content import make_sentences
from support.loopback import (
    DROP,
    ERROR_PAGE,
    LoopbackServer,
    Response,
    make_range_response,
    make_rate_limit_response,
    make_redirect,
)
from support.mock_services import MockAmara, MockCommons, MockOpus, MockTed


def expect_both_languages(*works):
    return [(work, code) for work in works for code in ("en", "vi")]


def test_ted_sitemaps_with_server_errors_and_kill(crawl, serve):
    ted = serve(MockTed())
    ted.pages["/robots.txt"] = b"User-agent: *\nDisallow: /talks/disallowed"
    ted.add_talk(3001, "first")
    ted.add_talk(3002, "untranslated", languages=["en", "fr"])
    ted.add_talk(1694, "in_a_test_set")
    ted.add_talk(3003, "older", is_legacy_format=True)
    ted.add_talk(3004, "renamed", resources={"hls": {"stream": f"{ted.url}/project_masters/53004/manifest.m3u8?a=7"}})
    ted.add_talk(3005, "changed", resources={"hls": {"stream": f"{ted.url}/elsewhere.mpd"}})
    ted.add_talk(3006, "on_youtube", resources={"hls": {"stream": ""}})
    ted.pages["/sitemaps/talks-2017.xml.gz"] = ERROR_PAGE
    ted.pages["/talks/old_name"] = make_redirect("/talks/renamed", 301)
    ted.add_sitemap(2020, "first", "untranslated", "in_a_test_set", "older")
    ted.add_sitemap(2019)
    ted.add_sitemap(2018, "old_name", "renamed", "first", "changed", "on_youtube", "disallowed")
    ted.script("/talks/first", make_rate_limit_response(), Response(status=503), ERROR_PAGE)

    crawl.run_until_killed(ted, "53003/subtitles/vi", "ted", env=ted.env)
    ted.log.clear()
    result = crawl("ted", env=ted.env)

    assert crawl.list_works() == expect_both_languages("ted:3001", "ted:3003", "ted:3004")
    for substring in ("first", "53001", "untranslated", "in_a_test_set", "53003/subtitles/en", "disallowed"):
        assert not ted.find_requests(substring)
    record = crawl.read_manifest()["ted/3001-first.vi.vtt"]
    assert (record["url"], record["license"]) == (f"{ted.url}/talks/first?language=vi", "cc-by-nc-nd-4.0")
    assert "changed: the field `resources.hls.metadata` is missing" in result.stderr
    assert "skipped 1: in an IWSLT test set" in result.stderr
    assert "skipped 1: hosted outside TED" in result.stderr
    assert "talks-2017.xml.gz: the response is not a sitemap" in result.stderr
    assert "3 works, 6 files (3 new), 3 failures" in result.stderr

    crawl("ted", "https://talks.example/talks/in_a_test_set?language=vi", "--include-test-talks", env=ted.env)
    assert ("ted:1694", "vi") in crawl.list_works()


def test_consecutive_failures_stop_the_crawl(crawl, serve):
    ted = serve(MockTed())
    for number in range(30):
        ted.add_talk(3000 + number, f"talk{number}", resources={}, external=None)
    ted.add_sitemap(2020, *(f"talk{number}" for number in range(30)))
    assert "20 consecutive works failed" in crawl("ted", "--year", 2020, env=ted.env, fails=True).stderr
    assert len(ted.find_requests("/talks/")) == 20


def test_amara_team_and_video_with_server_errors_and_kill(crawl, serve):
    amara, mirror = serve(MockAmara()), serve(MockAmara())
    mirror.videos, amara.next_page_host = amara.videos, mirror.url
    amara.add_video(1)
    amara.add_video(2, incomplete=["vi"])
    amara.add_video(3, languages=["en"])
    amara.add_video(4)
    amara.add_video(5)
    amara.add_video(6, team="other")
    amara.script("team=films", make_rate_limit_response(), Response(status=500))
    amara.script("/video6/?", make_redirect(f"{mirror.url}/api/videos/video6/"))
    video_url = "https://videos.example/en/videos/video6/info/"
    arguments = ["amara", video_url, "absent", "--team", "films", "--team", "empty"]

    crawl.run_until_killed(amara, "video4/languages/vi", *arguments, env=amara.env | amara.account_env)
    amara.script("video5/languages/en", ERROR_PAGE)
    result = crawl(*arguments, env=amara.env | amara.account_env)

    assert crawl.list_works() == expect_both_languages("amara:video1", "amara:video4", "amara:video6")
    assert [len(amara.find_requests(f"video{number}/languages/en")) for number in (1, 2, 4, 6)] == [1, 0, 1, 1]
    assert "absent: HTTP 404: Not found." in result.stderr
    assert "team empty: no videos are listed" in result.stderr
    assert "video5: the response for en is not a subtitle file" in result.stderr
    assert {request.headers["X-api-key"] for request in amara.log} == {amara.KEY}
    assert {request.headers["X-api-key"] for request in mirror.log} == {None}


def test_commons_with_maxlag_server_errors_and_kill(crawl, serve):
    commons = serve(MockCommons())
    commons.add_media(1, "A.film.webm", ["de", "en", "fr", "vi"])
    commons.add_media(2, "Bare.ogv", ["en"])
    commons.add_media(3, "Chợ & phố.webm")
    assert "--contact" in crawl("commons", env=commons.env | {"CORPUSKIT_CONTACT": ""}, fails=True).stderr
    assert not commons.log
    maxlag_response = Response({"error": {"code": "maxlag", "lag": 7}}, headers={"Retry-After": "0.3"})
    commons.script(
        "allpages",
        maxlag_response,
        make_rate_limit_response(),
        Response(status=503),
        lambda request: make_redirect(request.target + "&moved=1"),
    )

    crawl.run_until_killed(commons, "webm.vi.srt", "commons", env=commons.env)
    result = crawl("commons", env=commons.env)

    assert commons.log[1].time - commons.log[0].time >= 0.3
    assert crawl.list_works() == expect_both_languages("commons:A.film.webm", "commons:Chợ & phố.webm")
    assert len(commons.find_requests("titles=TimedText%3AA.film.webm.en")) == 1
    assert "skipped 1: not in both languages" in result.stderr
    record = crawl.read_manifest()["commons/A.film.webm.vi.srt"]
    assert (record["license"], record["url"][-11:]) == ("cc-by-sa-4.0", "&oldid=4321")
    assert "A film club, CC BY 3.0" in record["attribution"]
    assert all("(operator@example.org)" in request.headers["User-Agent"] for request in commons.log)

    assert "Absent.webm: no file of this" in crawl("commons", "File:Absent.webm", env=commons.env, fails=True).stderr


def test_opus_lists_and_streams_with_resume(crawl, serve):
    opus, storage = serve(MockOpus()), serve(LoopbackServer())
    content = opus.add_corpus(500, "Tatoeba", padding=random.Random(0).randbytes(2**20))
    old_archive = opus.add_corpus(700, "Films", padding=bytes(2**18))
    new_archive = opus.add_corpus(701, "Films", padding=bytes(2**18))
    del opus.corpora[1]
    opus.script("/opusapi", make_rate_limit_response(), Response(status=500))
    assert crawl("opus", env=opus.env).stdout.splitlines() == [
        "corpus\tversion\tpairs\tmegabytes\tlicense",
        "Films\tv1\t701\t2.0\tunknown",
        "Tatoeba\tv1\t500\t2.0\tcc-by-2.0-fr",
    ]
    assert not crawl.directory.exists()
    assert "nothing was found" in crawl("opus", "--langs", "en-th", env=opus.env, fails=True).stderr

    def send_half_then_kill(request, kill):
        def kill_after_write():
            while sum(part.stat().st_size for part in crawl.directory.glob(".crawl/*.part")) < 400_000:
                time.sleep(0.01)
            kill()

        # The last 128 KiB that were sent may stay in the crawler's write buffer.
        return make_range_response(content, request, truncate_at=600_000, before_disconnect=kill_after_write)

    crawl.run_until_killed(opus, "OPUS-Tatoeba", "opus", "tatoeba", env=opus.env, respond=send_half_then_kill)
    assert not (crawl.directory / "opus").exists()
    storage.respond = lambda request: make_range_response(content, request)
    storage.script(
        "/moved",
        lambda request: make_range_response(content, request, truncate_at=200_000),
        Response("x" * 999, 503),
        DROP,
    )
    opus.script("OPUS-Tatoeba", make_redirect(f"{storage.url}/moved"))
    opus.script(
        "OPUS-Films", lambda request: make_range_response(old_archive, request, etag='"v0"', truncate_at=100_000)
    )
    result = crawl("opus", "tatoeba", "Films", "Absent", env=opus.env)

    range_starts = [int(request.headers["Range"][6:-1]) for request in storage.log]
    assert range_starts[0] >= 399_999
    assert range_starts[1:] == [range_starts[0] + 199_999] * 3
    saved = {path: (crawl.directory / path).read_bytes() for path in crawl.read_manifest()}
    assert saved == {"opus/Tatoeba/v1/en-vi.txt.zip": content, "opus/Films/v1/en-vi.txt.zip": new_archive}
    assert "Absent: OPUS has no such corpus" in result.stderr
    assert [path.name for path in crawl.directory.glob(".crawl/*")] in ([], ["lock"])


def test_api_key_is_sent_only_after_certificate_verification(crawl, serve, tmp_path):
    amara = serve(MockAmara())
    amara.add_video(1)
    certificate_path = amara.enable_tls(tmp_path)
    env = amara.env | amara.account_env
    assert "the TLS certificate is not valid" in crawl("amara", "video1", env=env, fails=True).stderr
    assert not amara.log
    crawl("amara", "video1", env=env | {"SSL_CERT_FILE": str(certificate_path)})
    assert crawl.list_works() == expect_both_languages("amara:video1")


def test_amara_works_without_a_key_and_names_the_variables_where_one_is_needed(crawl, serve):
    amara = serve(MockAmara())
    amara.add_video(1)
    amara.add_video(2, unpublished=["vi"])
    amara.add_video(3, team="private")
    result = crawl("amara", "video3", "--team", "films", "--team", "private", env=amara.env)
    assert crawl.list_works() == expect_both_languages("amara:video1")
    assert not amara.find_requests("/languages/?")
    assert "skipped 1: not published in both languages" in result.stderr
    failures = [line for line in result.stderr.splitlines() if "failed: " in line]
    assert ["AMARA_API_KEY" in line for line in failures] == [True, True]

    amara.add_video(4)
    amara.add_video(5)
    result = crawl("amara", "--team", "films", env=amara.env | {"AMARA_API_KEY": amara.KEY})
    assert result.stderr.count("Amara rejected AMARA_API_KEY and AMARA_USERNAME") == 1
    assert "3 works, 6 files (4 new), 0 failures" in result.stderr


@pytest.mark.parametrize("source", ["amara", "ted"])
def test_zh_selects_mandarin_and_relabels_stored_cantonese(crawl, serve, source):
    server = serve(MockAmara() if source == "amara" else MockTed())
    for number, languages in ((1, ["en", "zh", "zh-cn", "zh-tw"]), (2, ["en", "zh", "zh-tw"])):
        if source == "amara":
            server.add_video(number, languages=languages)
        else:
            server.add_talk(number, f"video{number}", languages)
    crawl(source, "video1", "--langs", "en-yue", env=server.env)
    # Version 0.1.0 recorded Cantonese as `zh`, in the language and in the key.
    manifest_path = crawl.directory / "manifest.jsonl"
    english, cantonese = map(json.loads, manifest_path.read_bytes().splitlines())
    cantonese |= {"language": "zh", "key": cantonese["key"].replace(":yue", ":zh")}
    manifest_path.write_text(f"{json.dumps(english)}\n{json.dumps(cantonese)}\n")

    result = crawl(source, "video1", "video2", "--langs", "en-zh", env=server.env)

    assert crawl.list_works(allow_updates=True) == [(english["work"], code) for code in ("en", "yue", "zh_CN")]
    assert "skipped 1: not" in result.stderr
    assert "1 work, 2 files (1 new)" in result.stderr


def test_opus_finds_chinese_under_every_code_and_clean_reads_it(crawl, serve, clean):
    opus = serve(MockOpus())
    opus.add_corpus(11, "News", "zh")
    opus.add_corpus(12, "OpenSubtitles", "zh_cn")
    opus.add_corpus(13, "Desktop", "zh_CN")
    opus.add_corpus(14, "Tatoeba", "cmn")
    opus.add_corpus(15, "TED2020", "zh_cn")
    opus.add_corpus(16, "Voices", "zhs")
    opus.add_corpus(90, "TED2020", "zh")  # Cantonese
    opus.add_corpus(91, "OpenSubtitles", "zh_tw")
    opus.add_corpus(92, "Desktop", "zh", alignment_pairs="")
    rows = [line.split("\t") for line in crawl("opus", "--langs", "en-zh", env=opus.env).stdout.splitlines()[1:]]
    assert [int(row[2]) for row in rows] == [16, 15, 14, 13, 12, 11]

    crawl("opus", *(row[0] for row in rows), "--langs", "en-zh", env=opus.env)

    assert set(clean(crawl.directory, langs="en-zh").pairs) == {
        pair
        for number in range(11, 17)
        for pair in zip(*(make_sentences(number, code) for code in ("en", "zh")), strict=True)
    }


@pytest.mark.parametrize(("langs", "expected_pair"), [("en-nb", "en-nb"), ("no-en", "en-no")])
def test_opus_finds_both_norwegian_codes_and_prefers_the_requested_one(crawl, serve, langs, expected_pair):
    opus = serve(MockOpus())
    for number, name, language in ((1, "Desktop", "nb"), (2, "Desktop", "no"), (3, "Laws", "nb"), (4, "Films", "no")):
        opus.add_corpus(number, name, language)
    crawl("opus", "Desktop", "Laws", "Films", "--langs", langs, env=opus.env)
    assert list(crawl.read_manifest()) == [
        f"opus/Desktop/v1/{expected_pair}.txt.zip",
        "opus/Laws/v1/en-nb.txt.zip",
        "opus/Films/v1/en-no.txt.zip",
    ]
