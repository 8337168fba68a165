"""`crawl site --pages`."""

import codecs
from collections import Counter, defaultdict

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.crawl_content import make_listing, make_page, make_sentences, make_sitemap
from support.loopback import LoopbackServer, Response, make_redirect

from spiders.pages.frontier import Frontier
from spiders.pages.language_tags import find_url_tags, get_page_id, match_language, replace_tags


def list_page_groups(crawl, site, **options):
    """Return the URL paths of each work, by language."""
    works = defaultdict(dict)
    for record in crawl.read_manifest(**options).values():
        assert record["language"] not in works[record["work"]]
        works[record["work"]][record["language"]] = record["url"].removeprefix(site.url)
    return sorted(works.values(), key=lambda work: sorted(work.items()))


def count_page_requests(site):
    return Counter(request.target for request in site.log if not request.path.endswith((".txt", ".xml")))


def make_mirrored_site(numbers, languages=("en", "vi")):
    """The pages are too short for language identification, whose imports would dominate the time of each run."""
    pages = {"/": make_listing(*(f"/{code}/{number}" for number in numbers for code in languages))}
    return pages | {
        f"/{code}/{number}": make_page(number, code, sentence_count=2) for number in numbers for code in languages
    }


def test_hreflang_in_elements_headers_and_sitemaps(crawl, serve):
    site, other_host = serve(LoopbackServer()), serve(LoopbackServer())
    home = {"en": "/", "vi-VN": "/trang-chu", "x-default": "/"}
    about = {"en": "/about", "en-GB": "/uk-about", "vi": "/gioi-thieu", "fr": "/a-propos"}
    sitemap_link = '<x:link xmlns:x="http://www.w3.org/1999/xhtml" rel="alternate" hreflang="{}" href="{}"/>'
    sitemap_links = sitemap_link.format("en", f"{site.url}/news") + sitemap_link.format("vi", f"{site.url}/tin")
    paths = ["about", "help", "shop", "legacy", "copied", "moved", "wrong", "secret", "lost", "film.srt", "stream"]
    site.pages = {
        "/robots.txt": f"User-agent: *\nDisallow: /bi-mat\nSitemap: {site.url}/map.xml".encode(),
        "/map.xml": f"<urlset><url><loc>{site.url}/news</loc>{sitemap_links}</url></urlset>".encode(),
        "/": make_page(1, "en", *paths, "about?utm_source=home", "about?ref=1", alternates=home),
        "/trang-chu": make_page(1, "vi", alternates=home),
        "/about": make_page(2, "en", "/a-propos", alternates=about),
        "/uk-about": make_page(22, "en", alternates=about),
        "/gioi-thieu": make_page(2, "vi", alternates=about),
        "/help": Response(
            make_page(3, "en"), headers={"Link": '</a.css>; rel=preload, </tro,giup>; hreflang="vi"; rel="alternate"'}
        ),
        "/tro,giup": make_page(3, "vi", lang="en"),
        "/news": make_page(4, "en"),
        "/tin": make_page(4, "vi"),
        "/shop": make_page(5, "en", alternates={"vi": f"{other_host.url}/cua-hang"}),
        "/legacy": Response(
            make_page(6, "en", alternates={"vi": "/cu"}).replace("here", "at the café").encode("cp1252"),
            headers={"Content-Type": "text/html; charset=windows-1252"},
        ),
        "/cu": make_page(6, "vi"),
        "/copied": make_page(7, "en", alternates={"vi": "/sao-chep"}),
        "/sao-chep": make_page(77, "en", lang="vi"),
        "/moved": make_page(8, "en", alternates={"vi": "/da-chuyen"}),
        "/da-chuyen": make_redirect("/dang-nhap"),
        "/dang-nhap": make_page(88, "vi"),
        "/wrong": make_page(9, "en", alternates=home),
        "/secret": make_page(10, "en", alternates={"vi": "/bi-mat"}),
        "/lost": make_page(11, "en", alternates={"vi": "/mat"}),
        "/stream": Response(bytes(2**20), headers={"Content-Type": "video/mp4"}),
    }
    other_host.pages["/cua-hang"] = make_page(5, "vi", "/elsewhere")

    result = crawl("site", site.url, "--pages", "--license", "cc0-1.0")

    assert [(work["en"], work["vi"]) for work in list_page_groups(crawl, site)] == [
        ("/", "/trang-chu"),
        ("/about", "/gioi-thieu"),
        ("/help", "/tro,giup"),
        ("/legacy", "/cu"),
        ("/news", "/tin"),
        ("/shop", f"{other_host.url}/cua-hang"),
    ]
    assert {(record["source"], record["license"]) for record in crawl.read_manifest().values()} == {("site", "cc0-1.0")}
    assert (crawl.directory / "site/127.0.0.1/about.en.html").read_text() == site.pages["/about"]
    legacy_content = (crawl.directory / "site/127.0.0.1/legacy.en.html").read_bytes()
    assert legacy_content.startswith(codecs.BOM_UTF8)
    assert "café" in legacy_content.decode()
    assert set(count_page_requests(site).values()) == {1}
    for substring in ("a-propos", "bi-mat", "film.srt", "utm_", "elsewhere"):
        assert not site.find_requests(substring) + other_host.find_requests(substring)
    for message in ("/mat: HTTP 404", "skipped 1: links forbidden", "6 works, 12 files (12 new), 1 failure"):
        assert message in result.stderr


def test_url_tags_in_path_query_and_file_name(crawl, serve):
    site = serve(LoopbackServer())
    expected = [
        ("/a", "/vi/a"),
        ("/docs/en-US/b.html", "/docs/vi-VN/b.html"),
        ("/docs/en-US/unlinked.html", "/docs/vi-VN/unlinked.html"),
        ("/e.en.html", "/e.vi.html"),
        ("/f.html", "/f_vi.html"),
        ("/view?id=1&hl=en", "/view?id=1&hl=vi"),
        ("/view?id=2", "/view?lang=vi&id=2"),
    ]
    for number, paths in enumerate(expected):
        site.pages |= {path: make_page(number, code, lang="en") for path, code in zip(paths, ("en", "vi"), strict=True)}
    site.pages |= {
        "/learn/english/": make_page(10, "en"),
        "/learn/vietnamese/": make_page(11, "en"),
        "/docs/en-US/alone.html": make_page(12, "en"),
        "/docs/en-US/fallback.html": make_page(13, "en"),
        "/docs/vi-VN/fallback.html": make_redirect("/docs/en-US/fallback.html"),
        "/it/": make_page(14, "en"),
        "/docs/fr/b.html": make_page(1, "fr"),
    }
    site.pages["/"] = make_listing(*(path for path in site.pages if path != "/docs/vi-VN/unlinked.html"))

    result = crawl("site", site.url, "--pages")

    assert [(work["en"], work["vi"]) for work in list_page_groups(crawl, site)] == expected
    assert site.find_requests("/it/")
    assert not site.find_requests("/fr/")
    assert "skipped 6: pages without a counterpart" in result.stderr
    assert "0 failures" in result.stderr


def test_subdomains(crawl, serve):
    """The server is also the proxy, and both hosts are start URLs, so that no name is resolved."""
    site = serve(LoopbackServer())

    def respond(request):
        language, name = request.headers["Host"].partition(".")[0], request.path.strip("/")
        return (
            make_page(int(name or 0), language, "/1", sentence_count=2) if name in ("", "1") else Response(status=404)
        )

    site.respond = respond
    crawl("site", "http://en.site.test/", "http://vi.site.test/", "--pages", env={"http_proxy": site.url})
    assert list_page_groups(crawl, site) == [
        {code: f"http://{code}.site.test/{name}" for code in ("en", "vi")} for name in ("", "1")
    ]


def test_start_directory_limits_the_scope_and_a_soft_404_is_no_counterpart(crawl, serve):
    site = serve(LoopbackServer())
    site.pages = {
        "/en/docs/": make_page(1, "en", "absent", "present", "/en/blog/"),
        "/en/docs/absent": make_page(2, "en"),
        "/en/docs/present": make_page(3, "en"),
        "/vi/docs/": make_page(1, "vi"),
        "/vi/docs/present": make_page(3, "vi"),
    }
    site.respond = lambda request: site.pages.get(request.path, make_page(404, "vi"))
    crawl("site", f"{site.url}/en/docs/", "--pages")
    assert [work["vi"] for work in list_page_groups(crawl, site)] == ["/vi/docs/", "/vi/docs/present"]
    assert not site.find_requests("blog")


def test_limits_and_a_kill_resume_without_requesting_a_saved_page(crawl, serve):
    site = serve(LoopbackServer())
    site.pages = make_mirrored_site([5, 6]) | make_mirrored_site(range(1, 5))
    site.pages["/robots.txt"] = f"Sitemap: {site.url}/maps/sitemap.xml".encode()
    site.pages["/maps/sitemap.xml"] = make_sitemap(f"{site.url}/en/5", f"{site.url}/vi/6")
    arguments = ["site", site.url, "--pages"]
    assert "1 work, 2 files (2 new)" in crawl(*arguments, "--limit", 1).stderr
    first_request_count = count_page_requests(site).total()
    assert "pages beyond --max-pages" in crawl(*arguments, "--max-pages", 4).stderr
    assert count_page_requests(site).total() == first_request_count + 4
    crawl.run_until_killed(site, "/vi/4", *arguments)
    assert len(list_page_groups(crawl, site)) == 5

    assert "6 works, 12 files (2 new)" in crawl(*arguments).stderr
    assert {path for path, count in count_page_requests(site).items() if count > 1} == {"/en/1", "/en/4", "/vi/4"}
    assert [path.name for path in crawl.directory.glob(".crawl/*")] in ([], ["lock"])
    assert "2 works, 4 files (0 new)" in crawl("site", f"{site.url}/maps/sitemap.xml", "--pages").stderr


def test_several_pairs_share_a_work_and_a_later_run_extends_it(crawl, serve):
    site = serve(LoopbackServer())
    site.pages = make_mirrored_site([1], ("en", "vi", "zh")) | make_mirrored_site([2], ("en", "zh"))
    site.pages |= make_mirrored_site([3], ("vi", "zh"))
    site.pages["/"] = make_listing(*site.pages, "/en/1?session=secret-session-value", "/a?key=secret-key-value")
    crawl("site", site.url, "--pages", "--limit", 1)
    assert b"secret" not in crawl.read_all_bytes()
    site.log.clear()
    assert "2 works, 5 files (3 new)" in crawl("site", site.url, "--pages", "--langs", "en-vi,en-zh").stderr
    assert list_page_groups(crawl, site) == [
        {"en": "/en/1", "vi": "/vi/1", "zh": "/zh/1"},
        {"en": "/en/2", "zh": "/zh/2"},
    ]
    assert set(count_page_requests(site).values()) == {1}


def test_invalid_arguments_and_an_untranslated_site_are_errors(command, crawl, serve):
    site = serve(LoopbackServer())
    site.pages = {"/": make_page(1, "en")}
    assert "no page has a translation" in crawl("site", site.url, "--pages", fails=True).stderr
    assert (
        "--take does not apply to site --pages" in crawl("site", site.url, "--pages", "--take", "x", fails=True).stderr
    )
    assert "--pages does not apply to ted" in command("crawl", "ted", "--pages", fails=True).stderr


@pytest.mark.parametrize(
    ("url", "expected_replaced", "expected_removed"),
    [
        ("https://www.en.site.test/a", "https://www.vi.site.test/a", "https://www.site.test/a"),
        ("https://en.test/en", "https://en.test/vi", "https://en.test"),
        ("https://site.test/a/English/b/", "https://site.test/a/vi/b/", "https://site.test/a/b/"),
        ("https://site.test/en/a.en-GB.html", "https://site.test/vi/a.vi.html", "https://site.test/a.html"),
        ("https://site.test/a.html.en", "https://site.test/a.html.vi", "https://site.test/a.html"),
        ("https://site.test/a/en.html", "https://site.test/a/vi.html", "https://site.test/a/"),
        ("https://site.test/en_a.php", "https://site.test/vi_a.php", "https://site.test/a.php"),
        ("https://site.test/about-us-en/", "https://site.test/about-us-vi/", "https://site.test/about-us/"),
        ("https://site.test/go-to-en.html", "https://site.test/go-to-vi.html", "https://site.test/go-to.html"),
        ("https://site.test/?q=en&locale=en_US", "https://site.test/?q=en&locale=vi", "https://site.test/?q=en"),
        ("https://site.test/green/ten.html", "https://site.test/green/ten.html", "https://site.test/green/ten.html"),
    ],
)
def test_language_tags_are_replaced_and_removed(url, expected_replaced, expected_removed):
    tags = [tag for tag in find_url_tags(url, ("en", "vi")) if tag.language]
    assert (replace_tags(url, tags, "vi"), replace_tags(url, tags, "")) == (expected_replaced, expected_removed)


@pytest.mark.parametrize(
    ("tag", "languages", "expected"),
    [
        ("pt-BR", ("pt", "pt_BR"), "pt_BR"),
        ("pt", ("en", "pt_BR"), "pt_BR"),
        ("pt-PT", ("en", "pt_BR"), None),
        ("zh-Hans", ("en", "zh"), "zh"),
        ("zh-Hant", ("en", "zh"), None),
        ("zh", ("en", "zh_TW"), None),
        ("nb-NO", ("en", "no"), "no"),
        ("fil", ("en", "fil"), "fil"),
    ],
)
def test_tags_match_by_region_and_script(tag, languages, expected):
    assert match_language(tag, languages) == expected


def test_scope_includes_the_subdomains_of_the_requested_languages_only():
    frontier = Frontier(("en", "vi"), ())
    frontier.extend_scope("https://www.site.test/docs/")
    urls = [f"https://{host}.test/docs/a" for host in ("site", "vi.site", "fr.site", "shop.site", "vi.other")]
    assert frontier.add_links(urls) == urls[:2]


@given(st.lists(st.sampled_from(["/", "en", "vi", "-", ".", "?", "&", "lang=", "html", "%", "a"]), max_size=10))
def test_rewriting_any_url_keeps_its_host(pieces):
    url = f"https://site.test/{''.join(pieces)}"
    for candidate in Frontier(("en", "vi"), ()).list_candidates(url, "en", "vi"):
        assert get_page_id(candidate.url).replace("?", "/").partition("/")[0] == "site.test"


def test_clean_aligns_the_saved_pages_and_keeps_their_origin(crawl, serve, clean):
    site = serve(LoopbackServer())
    paths = {21: ("/", "/vi/"), 22: ("/license", "/giay-phep"), 23: ("/view?id=1&hl=en", "/view?id=1&hl=vi")}
    for number, (english_path, vietnamese_path) in paths.items():
        alternates = {"en": english_path, "vi": vietnamese_path}
        for language, path in alternates.items():
            site.pages[path] = make_page(number, language, *dict(paths.values()), "/alone", alternates=alternates)
    site.pages["/alone"] = make_page(24, "en")
    crawl("site", site.url, "--pages", "--license", "cc0-1.0")

    corpus = clean(crawl.directory)

    rows = pl.read_parquet(corpus.directory / "data" / "*.parquet").unnest("translation")
    assert set(rows.select("en", "vi", "origin", "license").iter_rows()) == {
        (*pair, site.url + vietnamese_path, "cc0-1.0")
        for number, (_, vietnamese_path) in paths.items()
        for pair in zip(make_sentences(number, "en"), make_sentences(number, "vi"), strict=True)
    }
