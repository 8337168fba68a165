import ntpath
from contextlib import nullcontext, suppress
from pathlib import PurePosixPath, PureWindowsPath
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.builders import format_srt

from corpuskit.errors import InvalidFileError
from spiders.languages import AMARA_CODES, COMMONS_CODES, OPENSUBTITLES_CODES, STANDARD_CODES
from spiders.notices import reject_service_notice
from spiders.responses import get_field, parse_sitemap
from spiders.store import sanitize_filename
from spiders.urls import sanitize_url
from spiders.validation import validate_subtitle

_JSON_VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "b"]), inner),
    max_leaves=5,
)


@given(st.text() | st.text("./\\: ~CON\0ở", max_size=400) | st.sampled_from(["..", "C:", "nul.srt", "ở" * 300]))
def test_any_remote_name_becomes_one_visible_segment(name):
    sanitized = sanitize_filename(name)
    assert PurePosixPath(sanitized).parts == PureWindowsPath(sanitized).parts == (sanitized,)
    assert not sanitized.startswith(".")
    assert not ntpath.isreserved(sanitized)
    assert len(sanitized.encode()) < 200


@given(st.sampled_from(["token", "key", "api_key", "X-Amz-Signature", "auth", "sid", "t"]), st.text())
def test_sanitized_url_has_no_secret(parameter, secret):
    secret = quote(secret, safe="")
    url = f"https://user:{secret}@example.org/a;jsessionid={secret}?{parameter}={secret}&id=4#{secret}"
    assert sanitize_url(url) == "https://example.org/a?id=4"


@given(_JSON_VALUES)
def test_get_field_returns_the_value_or_names_the_field(response):
    try:
        assert get_field(response, "a.0.b", int) == response["a"][0]["b"]
    except InvalidFileError as error:
        assert "`a.0.b`" in str(error)


@given(st.sampled_from([b"", b"\x1f\x8b", b"<urlset><url>"]), st.binary())
def test_corrupt_sitemap_yields_no_urls(prefix, body):
    with suppress(InvalidFileError):
        assert parse_sitemap(prefix + b"\0" + body) == ([], [], {})


def test_sitemap_with_a_surrogate_reference_is_an_invalid_file():
    with pytest.raises(InvalidFileError):
        parse_sitemap(b"<urlset><url><loc>https://a.example/&#xD800;</loc></url></urlset>")


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"Too many requests",
        b'{"error": "log in"}',
        b'{"subtitles": "1\\n00:00:01,000 --> 00:00:02,000\\nIn a wrapper."}',
        b"WEBVTT\n\n",
        b"\xef\xbb\xbf<html><pre>1\n00:00:01,000 --> 00:00:02,000\nA preview.</pre></html>",
    ],
)
def test_error_responses_are_not_subtitles(content):
    with pytest.raises(InvalidFileError):
        validate_subtitle(content, "film.srt")


@pytest.mark.parametrize(
    ("cues", "is_notice"),
    [
        ([(0, 5000, "请先登录")], True),
        ([(0, 5000, "Connectez-vous."), (6000, 9000, "Connectez-vous.")], True),
        ([(0, 3_600_000, "Bitte anmelden."), (3_600_000, 7_200_000, "Danke.")], True),
        ([(0, 4000, "Please sign in"), (5000, 9000, "to download this file.")], True),
        ([(0, 4000, "Hãy đăng nhập"), (5000, 9000, "để tải phụ đề.")], True),
        ([(0, 5000, "Daily download limit reached.")], True),
        ([(0, 120_000, "Tafadhali ingia kwanza.")], True),
        ([(1000, 4000, "That is one small step.")], False),
        ([(1000, 4000, "He is a member of my family.")], False),
        ([(1000, 9000, "Chào buổi sáng!")], False),
        ([(0, 1000, "Help!"), (2000, 3000, "Help!")], False),
        ([(0, 2000, "Who is there?"), (3000, 5000, "Only me.")], False),
        ([(0, 2000, "Did you sign in at the desk?"), (3000, 5000, "Not yet.")], False),
        ([(index * 2000, index * 2000 + 900, f"Step {index}: log in and download it.") for index in range(6)], False),
    ],
)
def test_notices_are_rejected_and_short_dialogue_is_kept(cues, is_notice):
    with pytest.raises(InvalidFileError, match="notice") if is_notice else nullcontext():
        reject_service_notice(format_srt(cues).encode(), "film.srt")


@pytest.mark.parametrize(
    ("codes", "languages", "service_codes", "expected"),
    [
        (STANDARD_CODES, ["en", "pt"], ["en-gb", "en", "pt-br", "pt-pt"], ["en", "pt-pt"]),
        (STANDARD_CODES, ["pt", "pt_BR"], ["pt-br"], None),
        (STANDARD_CODES, ["en", "pt_BR"], ["en", "pt"], None),
        (STANDARD_CODES, ["zh"], ["zh-tw", "zh-hk", "zh-mo", "zh-hant-hk", "zh-wuu"], None),
        (STANDARD_CODES, ["zh", "fil"], ["zh-tw", "zh-hans", "fil"], ["zh-hans", "fil"]),
        (AMARA_CODES, ["zh", "yue"], ["zh", "zh-cn", "zh-sg"], ["zh-cn", "zh"]),
        (COMMONS_CODES, ["zh", "yue"], ["zh", "zh-yue"], ["zh", "zh-yue"]),
        (OPENSUBTITLES_CODES, ["zh", "yue"], ["ze", "zh-ca", "zh-cn"], ["zh-cn", "zh-ca"]),
        (OPENSUBTITLES_CODES, ["az", "es_419"], ["az-az", "az-zb", "ea", "es"], ["az-az", "ea"]),
        (OPENSUBTITLES_CODES, ["az"], ["az-zb"], None),
        (OPENSUBTITLES_CODES, ["ast", "mni"], ["at", "ma"], ["at", "ma"]),
    ],
)
def test_language_matching_respects_region_script_and_service_codes(codes, languages, service_codes, expected):
    assert codes.match_languages(languages, service_codes) == expected
