import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpuskit.corpus.provenance import count_sources, sanitize_origin, sanitize_provenance

TOKEN = "hf_" + "aB3" * 11


def sanitize_column(name, values):
    return sanitize_provenance(pl.DataFrame({name: values}, {name: pl.String}))[name].to_list()


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ("https://ann:s3cret@a.example/x.srt?token=abc&lang=vi", "https://a.example/x.srt?lang=vi"),
        ("https://ann:p@ss@a.example:8443/x", "https://a.example:8443/x"),
        ("ftp://ann:pa/s#s@a.example/x", "ftp://a.example/x"),
        ("https://a.example/x?X-Amz-Signature=0f&k=zz9&pin=1234&story=77", "https://a.example/x?story=77"),
        ("https://a.example/x;jsessionid=0F3A/y#access_token=abc", "https://a.example/x/y"),
        ("https://a.example/get?file=https%3A%2F%2Fann%3As3cret%40b.example", "https://a.example/get"),
        (f"https://a.example/{TOKEN}/x", "https://a.example/REDACTED/x"),
        ("ann:s3cret@a.example/x?apikey=abc", "a.example/x"),
        ("mirror of https://ann:s3cret@a.example/x, 2020", "mirror of https://a.example/x, 2020"),
        ("/home/ann/My Films/a.tsv", "a.tsv"),
        ("/home/ann/", "unknown"),
        ("~/raw/a.tsv", "a.tsv"),
        (r"C:\Users\Ann\a.tsv", "a.tsv"),
        (r"\\server\share\a.tsv", "a.tsv"),
        ("FILE:///home/ann/a.tsv", "a.tsv"),
        ("copied from /srv/ann/a.tsv by hand", "copied from a.tsv by hand"),
    ],
)
def test_credentials_and_directories_are_removed_from_an_origin(origin, expected):
    assert sanitize_origin(origin) == expected
    assert sanitize_column("origin", [origin, None, expected]) == [expected, None, expected]


@pytest.mark.parametrize(
    "value",
    [
        "unknown",
        "Who is it? Part 1/2; news @ 9.srt",
        "season 1/film.en.srt",
        "https://a.example/w/index.php?title=TimedText%3Aa.vi.srt&oldid=4321",
        "https://a.example:8080/@ann/post#notes",
        "https://a.example/watch?v=aB3-x_9Qz0k",
        "http://[::1]:8000/@ann",
    ],
)
def test_ordinary_values_are_unchanged(value):
    assert sanitize_column("origin", [value]) == sanitize_column("document", [value]) == [value]


def test_distinct_documents_stay_distinct_across_batches():
    paths = ["/home/ann/a/film.srt", "/home/ann/b/film.srt", r"D:\ann\film.srt", r"\\ann\c\film.srt", "film.srt"]
    urls = ["file:///ann/film.srt", "https://ann:pw@a.example/?story=x1y&pw=ann", "https://a.example/?story=x2y"]
    names = sanitize_column("document", paths + urls)
    assert names == [sanitize_column("target_document", [name])[0] for name in paths + urls]
    assert len(set(names)) == len(names)
    assert all(name.endswith("film.srt") for name in names[:6])
    assert "ann" not in "".join(names)
    assert sanitize_column("document", names) == names


@settings(max_examples=300)
@given(
    st.sampled_from(["https://a.example", "https://ann:SECRET@a.example:81", "s3://SECRET@bucket"]),
    st.sampled_from(["", "/", "/a/b.srt", "/a;sid=SECRET/b"]),
    st.lists(st.sampled_from(["id=7", "lang=vi", "token=SECRET", "x=SECRET", "raw", ""]), max_size=4).map("&".join),
    st.sampled_from(["", "#top", "#key=SECRET"]),
    st.sampled_from(["origin", "document"]),
)
def test_no_url_component_keeps_a_secret_and_sanitizing_is_idempotent(authority, path, query, fragment, column):
    sanitized = sanitize_column(column, [f"{authority}{path}?{query}{fragment}"])
    assert "SECRET" not in sanitized[0]
    assert ("id=7" in query) <= ("id=7" in sanitized[0])
    assert sanitize_column(column, sanitized) == sanitized


def test_sources_are_counted_by_lowercase_host():
    origins = ["https://A.example/1", "http://ann@a.example:80/2", "http://[::1]/", "My Notes", None]
    expected = {("a.example", "mit"): 2, ("::1", "mit"): 1, ("My Notes", "mit"): 1, ("unknown", "mit"): 1}
    assert count_sources(pl.DataFrame({"origin": origins, "license": "mit"})) == expected


@pytest.mark.parametrize(
    "document", ["ann:s3cret@a.example/x.srt", "a.example/x.srt?token=s3cret", "copy of /home/s3cret/raw/x.srt"]
)
def test_documents_are_sanitized_without_a_scheme_or_a_leading_slash(document):
    (name,) = sanitize_column("document", [document])
    assert "s3cret" not in name and "x.srt" in name
    assert sanitize_column("document", [name]) == [name]
