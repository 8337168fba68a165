import gzip
import json
import resource
import signal
import subprocess
import sys
from pathlib import Path

from support.crawl_content import make_listing, make_sitemap, make_subtitle, make_zip
from support.loopback import (
    DROP,
    ERROR_PAGE,
    LoopbackServer,
    Response,
    make_range_response,
    make_rate_limit_response,
    make_redirect,
)

ENGLISH_SRT, VIETNAMESE_SRT = make_subtitle(11, "en"), make_subtitle(11, "vi")


def test_directory_listing_needs_no_options_and_survives_errors(crawl, serve):
    site, other_host = serve(LoopbackServer()), serve(LoopbackServer())
    utf16 = make_subtitle(12, "vi").decode().encode("utf-16")
    archive = make_zip({"a.en.srt": ENGLISH_SRT})
    site.pages = {
        "/robots.txt": f"User-agent: corpuskit\nDisallow: /subs/private/\nSitemap: {site.url}/index.xml".encode(),
        "/index.xml": make_sitemap(f"{site.url}/map.xml.gz", f"{site.url}/lost.xml", tag="sitemap"),
        "/map.xml.gz": gzip.compress(make_sitemap(f"{site.url}/subs/unlinked.srt", f"{site.url}/other/outside.srt")),
        "/": make_listing("other/outside.srt"),
        "/subs": make_redirect("/subs/", 301),
        "/subs/": make_listing(
            "Phở%201/", "empty/", "private/", "film.mkv", "http://[", f"{other_host.url}/theirs.srt", "?page=2"
        ),
        "/subs/?page=2": make_listing(
            "pack.zip", "fake.zip", "login.srt", "gone.srt", "down.srt", "moved.srt", "get?id=7"
        ),
        "/subs/empty/": make_listing(),
        "/subs/Phở 1/": make_listing("film.en.srt", "film.vi.srt", "film.fr.srt", "WIDE.SRT"),
        "/subs/Phở 1/film.en.srt": ENGLISH_SRT,
        "/subs/Phở 1/film.vi.srt": VIETNAMESE_SRT,
        "/subs/Phở 1/WIDE.SRT": utf16,
        "/subs/unlinked.srt": ENGLISH_SRT,
        "/subs/pack.zip": archive,
        "/subs/fake.zip": ERROR_PAGE,
        "/subs/login.srt": ERROR_PAGE,
        "/subs/down.srt": Response(status=503),
        "/subs/moved.srt": make_redirect(f"{other_host.url}/store/1?signature=secret-value"),
        "/subs/get?id=7": Response(
            VIETNAMESE_SRT, headers={"Content-Disposition": 'attachment; filename="../../../.escape.srt"'}
        ),
    }
    other_host.pages["/store/1"] = ENGLISH_SRT
    site.script("film.en.srt", Response(status=500), DROP)
    site.script("map.xml.gz", make_rate_limit_response(1))

    result = crawl("site", f"{site.url}/subs", env={"LC_ALL": "C", "PYTHONUTF8": "0"})

    saved = {path.removeprefix("site/127.0.0.1/subs/"): record for path, record in crawl.read_manifest().items()}
    assert {name: (crawl.directory / record["path"]).read_bytes() for name, record in saved.items()} == {
        "Phở 1/film.en.srt": ENGLISH_SRT,
        "Phở 1/film.vi.srt": VIETNAMESE_SRT,
        "Phở 1/WIDE.SRT": utf16,
        "unlinked.srt": ENGLISH_SRT,
        "pack.zip": archive,
        "moved.srt": ENGLISH_SRT,
        "escape.srt": VIETNAMESE_SRT,
    }
    assert (saved["escape.srt"]["url"], saved["escape.srt"]["license"]) == (f"{site.url}/subs/get?id=7", "unknown")
    assert b"secret-value" not in crawl.read_all_bytes()
    for substring in ("private", "outside", "mkv", "C=N", ".fr."):
        assert not site.find_requests(substring)
    assert not other_host.find_requests("theirs")
    rate_limited, retry = site.find_requests("map.xml.gz")
    assert retry.time - rate_limited.time >= 1
    assert all(request.headers["User-Agent"].startswith("corpuskit/") for request in site.log)
    for message in ("gone.srt: HTTP 404", "down.srt: HTTP 503", "login.srt: not saved", "fake.zip: not saved"):
        assert message in result.stderr
    assert "7 files (7 new), 5 failures" in result.stderr  # with lost.xml


def test_killed_crawl_resumes_and_finished_crawl_finds_new_files(crawl, serve):
    site = serve(LoopbackServer())
    site.pages = {"/": make_listing("1/"), "/4/": make_listing()}
    for number in (1, 2, 3):
        site.pages[f"/{number}/"] = make_listing("film.en.srt", "film.vi.srt", f"/{number + 1}/")
        site.pages |= {f"/{number}/film.{code}.srt": make_subtitle(number, code) for code in ("en", "vi")}

    crawl.run_until_killed(site, "/3/", "site", site.url, "--delay", "0.05", "--license", "a typo")
    downloaded_paths = [record["url"].removeprefix(site.url) for record in crawl.read_manifest().values()]
    assert len(downloaded_paths) >= 3
    with (crawl.directory / "manifest.jsonl").open("ab") as manifest:
        manifest.write(b'{"format": 1, "path": "si')
    site.log.clear()
    crawl("site", site.url)
    assert len(crawl.read_manifest()) == 6
    assert not {"/1/", "/2/", *downloaded_paths} & {request.target for request in site.log}

    site.pages |= {"/1/": make_listing("film.en.srt", "late.srt"), "/1/late.srt": ENGLISH_SRT}
    site.log.clear()
    assert "(1 new)" in crawl("site", site.url).stderr
    assert [request.target for request in site.find_requests(".srt")] == ["/1/late.srt"]

    site.pages["/"] = make_listing("1/late.srt", "busy.srt")
    site.script("busy.srt", make_rate_limit_response(86_400))
    assert "requests a 86,400 s delay" in crawl("site", site.url, "--license", "cc0-1.0").stderr
    assert json.loads((crawl.directory / "manifest.jsonl").read_bytes().splitlines()[-1])["license"] == "cc0-1.0"


def test_private_hosts_are_blocked_and_credentials_stay_on_their_origin(crawl, serve):
    """127.0.0.1 is the user's target, and 127.0.0.2 is an untrusted private host."""
    site, sibling_origin, private = serve(LoopbackServer()), serve(LoopbackServer()), serve(LoopbackServer("127.0.0.2"))
    decimal_ip_url = f"http://2130706434:{private.server_port}"
    unsafe_links = [f"{private.url}/a.srt", f"{decimal_ip_url}/b.srt", "bounce.srt", "local.srt", "file:///no/such.srt"]
    names = [
        "%2e%2e%2f%2e%2e%2f%2e%2e%2fup.srt",
        "same.srt?id=1",
        "same.srt?id=2",
        "SAME.srt",
        "ok.srt?token=secret-value",
    ]
    site.pages = {
        "/": make_listing(*unsafe_links, *names, "shared.srt"),
        "/bounce.srt": make_redirect(f"{private.url}/c.srt"),
        "/local.srt": make_redirect("file:///no/such.srt"),
        "/shared.srt": make_redirect(f"{sibling_origin.url}/shared.srt"),
        **{f"/{name}": make_subtitle(number, "en") for number, name in enumerate(names)},
    }
    sibling_origin.pages = {"/robots.txt": make_redirect(f"{private.url}/robots.txt"), "/shared.srt": VIETNAMESE_SRT}

    result = crawl("site", site.url.replace("//", "//reader:secret-value@"), "--take", r"\.srt", "--license", "cc0-1.0")

    assert not private.log
    assert result.stderr.count("private address") == 3
    assert all("Authorization" in request.headers for request in site.log)
    assert not any("Authorization" in request.headers for request in sibling_origin.log)
    assert b"secret-value" not in crawl.read_all_bytes() + result.stderr.encode()
    manifest = crawl.read_manifest()
    assert len({path.casefold() for path in manifest}) == 6
    assert {(Path(path).parent.as_posix(), record["license"]) for path, record in manifest.items()} == {
        ("site/127.0.0.1", "cc0-1.0")
    }


def test_limit_patterns_and_crawl_delay(crawl, serve):
    site = serve(LoopbackServer())
    site.pages = {
        "/robots.txt": b"User-agent: *\nCrawl-delay: 0.3",
        "/": make_listing("forum/", *(f"phim%20bộ/{number}" for number in range(30))),
        "/get/1": ENGLISH_SRT,
        **{f"/phim bộ/{number}": make_listing("/get/gone", "/get/1", "/get/absent") for number in range(30)},
    }
    options = ["--follow", "/phim bộ/", "--take", "/get/", "--limit", 1, "--delay", 0.01]
    crawl("site", site.url, *options, env={"LC_ALL": "C", "PYTHONUTF8": "0"})
    assert list(crawl.read_manifest()) == ["site/127.0.0.1/get/1.srt"]
    assert not site.find_requests("forum")
    assert len(site.find_requests("/phim")) <= 5
    assert site.log[-1].time - site.log[0].time >= 0.3 * (len(site.log) - 2)


def test_url_tokens_are_ignored_unless_they_distinguish_files(crawl, serve):
    site = serve(LoopbackServer())
    site.pages = {"/maps/site.xml": make_sitemap(*(f"{site.url}/film?n={n}" for n in (1, 2, 3)))}
    for visit in ("first-visit", "second-visit"):
        links = {n: f"/get?token={visit}-{n}" for n in (1, 2, 3, 4)}
        site.pages |= {link: make_subtitle(n, "en") for n, link in links.items()}
        site.pages |= {f"/film?n={n}": make_listing(links[n]) for n in (1, 2)} | {
            "/film?n=3": make_listing(links[3], links[4])
        }
        crawl("site", f"{site.url}/maps/site.xml")
    assert {path.read_bytes() for path in crawl.directory.rglob("*.srt")} == {make_subtitle(n, "en") for n in links}
    assert sorted(request.target for request in site.find_requests("second-visit")) == [links[3], links[4]]


def test_full_disk_and_concurrent_run_lose_no_files(crawl, serve):
    site = serve(LoopbackServer())
    files = {f"/{number}.srt": make_subtitle(number, "en") for number in range(12)}
    site.pages = {"/": make_listing(*files), **files}

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    result = crawl("site", site.url, fails=True, preexec_fn=limit_file_size, env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert f"error: cannot write to {crawl.directory}: File too large" in result.stderr

    def run_second_crawl(request):
        second_run_errors.append(crawl("site", site.url, fails=True).stderr)
        return site.respond(request)

    second_run_errors = []
    site.script("robots.txt", run_second_crawl)
    crawl("site", site.url)
    assert "another run is writing" in second_run_errors[0]
    assert len(crawl.read_manifest()) == 12


def test_interrupt_and_long_retry_after_stop_cleanly_and_large_archive_resumes(crawl, serve):
    site = serve(LoopbackServer())
    archive = make_zip({"film.srt": ENGLISH_SRT, "padding": bytes(9 * 2**20)})
    disposition = {"Content-Disposition": "attachment; filename=pack.zip"}
    site.pages = {"/": make_listing("get?id=1")}
    site.pages["/get?id=1"] = Response(archive, headers=disposition | {"ETag": '"v1"'})
    assert "run the same command again" in crawl.run_until_killed(
        site, "/get", "site", site.url, signal_number=signal.SIGINT
    )

    site.script("/get", make_rate_limit_response(86_400))
    assert "requests a 86,400 s delay: run the same command again after" in crawl("site", site.url, fails=True).stderr

    def send_range(request):
        response = make_range_response(archive, request)
        return Response(response.body, response.status, response.headers | disposition)

    site.script(
        "/get", site.respond, Response(archive, headers=disposition | {"ETag": '"v1"'}, truncate_at=2**20), send_range
    )
    crawl("site", site.url)
    assert site.find_requests("/get")[-1].headers["Range"] == f"bytes={2**20 - 1}-"
    assert [(crawl.directory / path).read_bytes() == archive for path in crawl.read_manifest()] == [True]


def test_robots_denial_and_unusable_manifest_are_errors(crawl, serve):
    site = serve(LoopbackServer())
    site.pages = {"/": make_listing(), "/robots.txt": b"User-agent: *\nDisallow: /"}
    result = crawl("site", site.url, fails=True)
    assert "Forbidden by robots.txt" in result.stderr
    assert "error: nothing was found" in result.stderr
    site.pages["/robots.txt"] = Response(status=503)
    assert "returns HTTP 503 for robots.txt" in crawl("site", site.url, fails=True).stderr
    assert {request.path for request in site.log} == {"/robots.txt"}
    (crawl.directory / "manifest.jsonl").write_bytes(b'{"format": 2}\n')
    assert "upgrade corpuskit" in crawl("site", site.url, fails=True).stderr
    (crawl.directory / "manifest.jsonl").write_bytes(b"my own notes")
    assert "was not written by corpuskit" in crawl("site", site.url, fails=True).stderr
    assert (crawl.directory / "manifest.jsonl").read_bytes() == b"my own notes"


def test_spider_runs_under_scrapy_crawl(crawl, serve, tmp_path):
    site = serve(LoopbackServer())
    site.pages = {"/": make_listing("film.srt"), "/film.srt": ENGLISH_SRT}
    options = [f"-atargets={site.url}", f"-aoutput={crawl.directory}", "-adelay=0", "-O", tmp_path / "items.json"]
    scrapy = Path(sys.executable).with_name("scrapy")
    subprocess.run([scrapy, "crawl", "site", *options], cwd=Path(__file__).parents[2], check=True, capture_output=True)
    assert [item["path"] for item in json.loads((tmp_path / "items.json").read_bytes())] == list(crawl.read_manifest())


def test_sign_in_notice_is_a_failure_and_is_retried(crawl, serve):
    site = serve(LoopbackServer())
    site.pages = {"/": make_listing("film.en.srt", "film.vi.srt"), "/film.en.srt": ENGLISH_SRT}
    site.pages["/film.vi.srt"] = "1\n00:00:01,000 --> 00:00:09,000\nHãy đăng nhập để tải phụ đề.\n".encode()
    result = crawl("site", site.url)
    assert 'film.vi.srt: not saved: the file holds a notice instead of dialogue: "Hãy đăng nhập' in result.stderr
    assert "1 file (1 new), 1 failure" in result.stderr

    site.pages["/film.vi.srt"] = VIETNAMESE_SRT
    assert "2 files (1 new), 0 failures" in crawl("site", site.url).stderr


def test_one_cue_subtitle_is_saved_unless_several_urls_return_its_text(crawl, serve):
    site = serve(LoopbackServer())
    texts = {"/clip.en.srt": "Good morning!", "/clip.vi.srt": "Chào buổi sáng!"}
    texts |= dict.fromkeys(["/a.srt", "/b.srt"], "Tafadhali ingia kwanza.")
    site.pages = {path: f"1\n00:00:01,000 --> 00:00:04,000\n{text}\n".encode() for path, text in texts.items()}
    site.pages["/"] = make_listing(*texts)
    result = crawl("site", site.url)
    assert sorted(crawl.read_manifest()) == ["site/127.0.0.1/clip.en.srt", "site/127.0.0.1/clip.vi.srt"]
    assert result.stderr.count("holds a notice") == 2
