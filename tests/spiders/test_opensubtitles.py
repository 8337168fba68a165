import pytest
from support.loopback import ERROR_PAGE, LoopbackServer, Response, make_rate_limit_response, make_redirect
from support.mock_opensubtitles import MAX_OFFSET, MockOpenSubtitles, make_episode


@pytest.fixture
def api(serve):
    return serve(MockOpenSubtitles(serve(LoopbackServer())))


def test_only_matching_human_made_pairs_consume_quota_and_credentials_do_not_leak(crawl, api, serve):
    api.add_upload(1, "The Ferry", "en", release="BluRay.1080p", fps=23.976, download_count=9000)
    api.add_upload(1, "The Ferry", "vi", release="BluRay.1080p", fps=23.976, ai_translated=True)
    api.add_upload(1, "The Ferry", "vi", release="BluRay.1080p", fps=23.976, foreign_parts_only=True)
    api.add_upload(1, "The Ferry", "vi", release="BluRay.1080p", fps=23.976, nb_cd=2)
    expected_ids = api.add_pair(1, "The Ferry")
    api.add_pair(2, "The Ferry Returns")
    api.add_upload(3, "Only One Side", "vi")
    expected_ids += api.add_pair(4, "By Number")
    for episode in (5, 6, 7):
        expected_ids += api.add_pair(episode, "Pilot", make_episode("Harbour", 1, 1, episode))
    broken_id, _ = api.add_pair(8, "Broken")
    api.file_server.script(f"{broken_id}.srt", ERROR_PAGE)
    api.script("/subtitles", make_rate_limit_response(), Response(status=502))
    api.script("/infos/languages", make_redirect(f"{api.file_server.url}/languages"))
    api.file_server.pages["/languages"] = {"data": [{"language_code": "en"}, {"language_code": "vi"}]}
    untrusted_host = serve(LoopbackServer())
    api.login_host = untrusted_host.url.removeprefix("http://")

    titles = ["the ferry", "Only One Side", "tt0001004", "tt7001", "Broken (2001)", "Ferry Tales"]
    result = crawl("opensubtitles", *titles, env=api.env | api.account_env)

    assert api.downloaded_ids == [*expected_ids, broken_id]
    assert crawl.list_works() == [(f"opensubtitles:{work}", code) for work in (1, 4, 5, 6, 7) for code in ("en", "vi")]
    assert crawl.read_manifest()["opensubtitles/5-Harbour S01E05.vi.srt"]["url"].startswith(
        "https://subtitles.example/vi/"
    )
    assert "5 works, 10 files (10 new), 2 failures" in result.stderr
    assert "the search returned The Ferry (2001, tt0001001)" in result.stderr
    assert len(api.find_requests("/login")) == 1
    assert {request.headers["Authorization"] for request in api.find_requests("/download")} == {f"Bearer {api.TOKEN}"}
    assert not untrusted_host.log
    assert not any(request.headers["Api-Key"] or request.headers["Authorization"] for request in api.file_server.log)
    for secret in (api.KEY, api.PASSWORD, api.TOKEN, "link-secret"):
        assert secret.encode() not in crawl.read_all_bytes() + result.stderr.encode()


def test_resume_after_kill_and_exhausted_quota_repeats_no_download(crawl, api):
    expected_ids = [
        file for rank in (1, 2, 3) for file in api.add_pair(rank, f"Film {rank}", download_count=100 - rank)
    ]
    crawl.run_until_killed(api, "id=2", "opensubtitles", "--popular", env=api.env)
    api.quota = 1
    for request_count in (3, 4):  # the first run sees `remaining: 0`, and the second HTTP 406
        result = crawl("opensubtitles", "--popular", env=api.env)
        assert "quota is exhausted: run the same command again after 2031-03-05 00:00 UTC" in result.stderr
        assert (len(crawl.read_manifest()), len(api.find_requests("/download"))) == (3, request_count)

    api.add_pair(2, "Film 2", release="Newer", download_count=5000)
    api.quota = 100
    crawl("opensubtitles", "--popular", env=api.env)
    assert api.downloaded_ids == expected_ids


def test_series_by_title_uses_the_vip_host_and_the_rate_limit(corpuskit, api, serve, tmp_path):
    vip = serve(MockOpenSubtitles(api.file_server))
    api.login_host = vip.login_host
    pilot_ids = api.add_pair(1, "Pilot", make_episode("Harbour", 1, 1, 1))
    api.add_pair(2, "Finale", make_episode("Harbour", 1, 1, 2))
    env = api.env | api.account_env | {"CORPUSKIT_OPENSUBTITLES_VIP_URL": f"{vip.url}/api/v1"}
    corpuskit(
        "crawl", "opensubtitles", "Harbour", "--series", "--langs", "vi-en", "--limit", 1, "-o", tmp_path, env=env
    )
    assert sorted(vip.downloaded_ids) == pilot_ids
    assert api.log[-1].time - api.log[1].time >= 0.2 * (len(api.log) - 3)


def test_authentication_errors_name_the_variable_but_not_the_secret(crawl, api):
    api.add_pair(1, "Film")
    assert (
        "set OPENSUBTITLES_API_KEY"
        in crawl("opensubtitles", "Film", env=api.env | {"OPENSUBTITLES_API_KEY": ""}, fails=True).stderr
    )
    result = crawl("opensubtitles", "Film", env=api.env | {"OPENSUBTITLES_API_KEY": "wrong-key"}, fails=True)
    assert "check OPENSUBTITLES_API_KEY" in result.stderr
    assert "wrong-key" not in result.stderr
    api.script("/login", make_redirect(f"{api.file_server.url}/login", 307))
    assert "cannot log in" in crawl("opensubtitles", "Film", env=api.env | api.account_env, fails=True).stderr
    assert not api.file_server.log


def test_common_and_escaped_titles_resolve_within_the_pagination_limit(crawl, api):
    for feature_id in range(100, 100 + MAX_OFFSET + 100):
        api.add_upload(feature_id, f"House of Cards {feature_id}", "vi")
    expected_ids = api.add_pair(1, "House of Salt")
    api.add_pair(2, "House of Salt", {"year": 1950}, download_count=1)
    expected_ids += api.add_pair(3, "Bread & Ann's Tea", url=None, legacy_subtitle_id=77)
    expected_ids += api.add_pair(4, "Remade", {"year": 1960}, url=None)
    api.add_pair(5, "Remade", download_count=500)

    titles = ["House of Salt", "Bread & Ann's Tea", "Remade (1960)", "House of Nothing"]
    result = crawl("opensubtitles", *titles, env=api.env)

    assert api.downloaded_ids == expected_ids
    assert len(api.find_requests("query=house+of+salt")) == 2
    assert len(api.find_requests("query=house+of+nothing")) == 20
    assert "HTTP 400" not in result.stderr
    assert "Give a year or IMDb id to select House of Salt (1950, tt0001002)" in result.stderr
    assert "House of Nothing: no such film" in result.stderr
    manifest = crawl.read_manifest()
    assert manifest["opensubtitles/3-Bread & Ann's Tea 2001.vi.srt"]["url"].endswith("/en/subtitles/legacy/77")
    assert manifest["opensubtitles/4-Remade 1960.vi.srt"]["url"].endswith("/en/features/redirect/4")


def test_popular_stops_at_the_pagination_limit(crawl, api):
    expected_ids = api.add_pair(1, "Famous", download_count=100)
    for index in range(MAX_OFFSET + 100):
        api.add_upload(2 + index // 100, "Untranslated", "vi")
    assert "2 files (2 new), 0 failures" in crawl("opensubtitles", "--popular", env=api.env).stderr
    assert api.downloaded_ids == expected_ids


def test_uploads_in_one_language_do_not_displace_the_other(crawl, api):
    for _ in range(MAX_OFFSET + 1):
        api.add_upload(1, "Famous", "en")
    api.add_upload(1, "Famous", "vi")
    assert "2 files (2 new)" in crawl("opensubtitles", "Famous", env=api.env).stderr


def test_long_series_is_partitioned_by_season_and_episode(crawl, api):
    episodes = [(0, 1), (1, 1), (1, 2), (1, 4), (4, 1), (8, 1), (12, 3)]
    for _ in range(MAX_OFFSET + 1):
        api.add_upload(1, "Part", "vi", make_episode("Long Road", 1, 1, 1), foreign_parts_only=True)
    expected_ids = [
        file_id
        for feature_id, numbers in enumerate(episodes)
        for file_id in api.add_pair(feature_id, "Part", make_episode("Long Road", 1, *numbers))
        if feature_id != 1  # its usable uploads are beyond the limit of even the narrowest query
    ]
    assert "0 failures" in crawl("opensubtitles", "Long Road", "--series", env=api.env).stderr
    assert api.downloaded_ids == expected_ids


def test_year_selects_among_series_of_one_name(crawl, api):
    remake_ids = api.add_pair(1, "Return", make_episode("Tide & Time", 1, 1, 1, year=2012))
    remake_ids += api.add_pair(2, "Storm", make_episode("Tide & Time", 1, 3, 2, year=2014))
    original_ids = api.add_pair(3, "Secrets", make_episode("Tide & Time", 2, 3, 4, year=1979))

    result = crawl("opensubtitles", "Tide & Time (1978)", "Tide & Time (1995)", "--series", env=api.env)
    assert api.downloaded_ids == original_ids
    assert (
        "(1995): no such series has subtitles in vi; the search returned Tide & Time (2012, tt0007001)" in result.stderr
    )

    crawl("opensubtitles", "Tide and Time (2012)", "--series", env=api.env)
    assert api.downloaded_ids == original_ids + remake_ids


def test_zh_selects_simplified_mandarin_and_a_notice_is_a_failure(crawl, api):
    file_ids = {code: api.add_upload(1, "Film", code) for code in ("zh-CA", "ze", "zh-TW", "en", "zh-CN")}
    notice_id, _ = (api.add_upload(2, "Other", code) for code in ("en", "zh-CN"))
    api.file_server.script(f"{notice_id}.srt", b"1\n00:00:00,001 --> 04:00:00,000\nMembers only.\n")
    result = crawl("opensubtitles", "Film", "Other", "--langs", "en-zh", env=api.env)
    assert api.downloaded_ids == [file_ids["en"], file_ids["zh-CN"], notice_id]
    assert crawl.list_works() == [("opensubtitles:1", "en"), ("opensubtitles:1", "zh_CN")]
    assert "Other 2001 [2]: the file holds a notice" in result.stderr
