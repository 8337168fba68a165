import bz2
import gzip
import json
import lzma
import os
import pickle
import struct
import unicodedata
import zipfile

import pyarrow as pa
import pytest

from corpuskit.errors import CorpuskitError, InvalidFileError
from corpuskit.inputs.discovery import MAX_DIRECTORY_DEPTH, discover_files
from corpuskit.inputs.files import MAX_SUBTITLE_BYTES

SRT = b"1\n00:00:01,000 --> 00:00:02,000\nThe ferry leaves at six.\n"


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def patch_central_directory(path, offset, value):
    """Overwrite a field of the last entry in the zip's central directory."""
    data = bytearray(path.read_bytes())
    start = data.rindex(b"PK\x01\x02") + offset
    data[start : start + len(value)] = value
    path.write_bytes(data)


def get_documents(files):
    return [file.document for file in files]


def get_reasons(discovered):
    return {file.document: file.reason for file in discovered.rejected}


def test_every_file_is_classified_once(tmp_path):
    write_files(
        tmp_path,
        {
            "a/Ferry.EN.SRT": SRT,
            "a/Ferry.mkv": b"\x1aE",
            "a/._Ferry.EN.SRT": b"\0",
            "wide.txt": SRT.decode().encode("utf-16"),
            "frames.txt": b"{10}{50}The ferry leaves at six.\n",
            "timed.xml": b'<?xml version="1.0"?>\n<!-- made by hand -->\n<tt xmlns="http://www.w3.org/ns/ttml"/>',
            "news.en.txt": b"The ferry leaves at six.\n00:00:01,000 --> 00:00:02,000\n",
            "talks.en.xml": b'<?xml version="1.0"?>\n<mteval/>',
            "more.rar": b"Rar!",
            ".git/config": b"",
            ".corpuskit-exports": b"{}",
            "corpus/old.srt": SRT,
        },
    )
    os.mkfifo(tmp_path / "pipe.srt")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "0-link.srt").symlink_to("a/Ferry.EN.SRT")
    (tmp_path / "gone.srt").symlink_to("nowhere")
    discovered = discover_files([tmp_path / "a/Ferry.EN.SRT", tmp_path, tmp_path], skip=[tmp_path / "corpus"])
    assert get_documents(discovered.subtitles) == ["a/Ferry.EN.SRT", "frames.txt", "timed.xml", "wide.txt"]
    assert get_documents(discovered.bitexts) == ["news.en.txt", "talks.en.xml"]
    assert get_reasons(discovered) == {
        ".git": "hidden",
        "0-link.srt": "duplicate_file",
        "a/._Ferry.EN.SRT": "hidden",
        "a/Ferry.mkv": "not_text",
        "a/loop": "duplicate_file",
        "gone.srt": "unreadable",
        "more.rar": "unsupported",
        "pipe.srt": "not_a_file",
    }


def test_a_missing_input_ends_the_run(tmp_path):
    with pytest.raises(CorpuskitError, match="nothing does not exist"):
        discover_files([tmp_path / "nothing"])


def test_documents_get_a_prefix_only_on_collision(tmp_path):
    write_files(tmp_path, dict.fromkeys(["x/subs/1.srt", "x/subs/2.srt", "y/subs/1.srt", "z/3.srt"], SRT))
    inputs = [tmp_path / "x/subs", tmp_path / "y/subs", tmp_path / "z"]
    assert get_documents(discover_files(inputs).subtitles) == ["3.srt", "x/subs/1.srt", "x/subs/2.srt", "y/subs/1.srt"]
    assert discover_files(inputs) == discover_files(inputs[::-1])
    file_inputs = [tmp_path / name for name in ("x/subs/1.srt", "x/subs/2.srt", "y/subs/1.srt")]
    assert get_documents(discover_files(file_inputs).subtitles) == ["x/subs/1.srt", "x/subs/2.srt", "y/subs/1.srt"]


def test_documents_are_distinct_utf8_in_nfc(tmp_path):
    names = ["Phà.vi.srt", unicodedata.normalize("NFD", "Phà.vi.srt"), os.fsdecode(b"caf\xe9.srt"), "a\tb.srt"]
    write_files(tmp_path, dict.fromkeys(names, SRT))
    discovered = discover_files([tmp_path])
    assert get_documents(discovered.subtitles) == ["Phà (2).vi.srt", "Phà.vi.srt", "a b.srt", "caf\ufffd.srt"]
    assert {file.read_bytes() for file in discovered.subtitles} == {SRT}


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        (".GZ", gzip.compress),
        (".xz", lzma.compress),
        (".bz2", bz2.compress),
        (".zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_compressed_files_are_read_and_truncated_ones_rejected(tmp_path, suffix, compress):
    write_files(
        tmp_path,
        {f"a.srt{suffix}": compress(SRT) * 2, f"cut.srt{suffix}": compress(SRT)[:-12], f"plain.srt{suffix}": SRT},
    )
    intact, *corrupt = discover_files([tmp_path]).subtitles
    assert intact.read_bytes() == SRT * 2
    assert len(corrupt) == 2
    for file in corrupt:
        with pytest.raises(InvalidFileError):
            file.read_bytes()


def test_zip_members_are_read_without_extraction(tmp_path):
    members = {"vi/Phà.srt": SRT, "../../up.srt": SRT, "win\\a.srt": SRT, "__MACOSX/b.srt": b"", "inner.zip": b""}
    discovered = discover_files([write_zip(tmp_path / "films.zip", members)])
    assert get_documents(discovered.subtitles) == ["films.zip/up.srt", "films.zip/vi/Phà.srt", "films.zip/win/a.srt"]
    assert {pickle.loads(pickle.dumps(file)).read_bytes() for file in discovered.subtitles} == {SRT}
    assert get_reasons(discovered) == {"films.zip/__MACOSX/b.srt": "hidden", "films.zip/inner.zip": "nested_archive"}
    assert os.listdir(tmp_path) == ["films.zip"]  # noqa: PTH208


def test_bad_archives_are_rejected_and_the_rest_is_read(tmp_path):
    write_files(tmp_path, {"corrupt.zip": b"PK\x03\x04 cut", "good.srt": SRT})
    write_zip(tmp_path / "empty.zip", {})
    patch_central_directory(write_zip(tmp_path / "locked.zip", {"a.srt": SRT}), 8, b"\x01")
    patch_central_directory(write_zip(tmp_path / "oversized.zip", {"a.srt": SRT}), 24, struct.pack("<I", 3 << 30))
    discovered = discover_files([tmp_path])
    assert get_documents(discovered.subtitles) == ["good.srt"]
    assert get_reasons(discovered) == {
        "corrupt.zip": "unreadable",
        "empty.zip": "empty",
        "locked.zip/a.srt": "encrypted",
        "oversized.zip": "too_large",
    }


def test_size_limit_does_not_trust_headers(tmp_path):
    write_files(tmp_path, {"huge.srt.gz": gzip.compress(b" " * (1 << 20)) * ((MAX_SUBTITLE_BYTES >> 20) + 1)})
    patch_central_directory(write_zip(tmp_path / "wrong_size.zip", {"a.srt": SRT * 1000}), 24, struct.pack("<I", 10))
    huge, wrong_size = discover_files([tmp_path]).subtitles
    with pytest.raises(InvalidFileError, match="at most 64 MB"):
        huge.read_bytes()
    with pytest.raises(InvalidFileError, match="cannot be decompressed"):
        wrong_size.read_bytes()


def test_stamp_depends_on_content(tmp_path):
    def compute_stamp(content):
        return discover_files([write_zip(tmp_path / "a.zip", {"a.srt": content})]).subtitles[0].content_hash

    assert compute_stamp(SRT) == compute_stamp(SRT) != compute_stamp(SRT.replace(b"six", b"seven"))


def test_crawl_manifest_provides_provenance(tmp_path):
    write_files(tmp_path, {"ted/1.srt": SRT, "unlisted.srt": SRT, ".state/queue": b"", "ted/.2.srt.part": b""})
    write_zip(tmp_path / "all.zip", {"x.en": b"Hello.\n"})
    entries = [
        {"path": "ted/1.srt", "url": "https://a.test/1", "license": "cc-by-4.0", "work": "ted:1", "language": "vi"},
        {"path": "all.zip", "url": "https://a.test/all", "license": "cc0-1.0", "work": None, "language": None},
    ]
    lines = "".join(json.dumps({"format": 1, **entry}) + "\n" for entry in entries)
    write_files(tmp_path, {"manifest.jsonl": lines.encode() + b'{"format": 1, "pa'})
    discovered = discover_files([tmp_path])
    assert [
        (file.origin, file.license, file.work, file.language) for file in discovered.subtitles + discovered.bitexts
    ] == [
        ("https://a.test/1", "cc-by-4.0", "ted:1", "vi"),
        ("unknown", "unknown", None, None),
        ("https://a.test/all", "cc0-1.0", None, None),
    ]
    assert not discovered.rejected
    assert discover_files([tmp_path / "ted"]).subtitles[0].license == "cc-by-4.0"
    write_files(tmp_path, {"manifest.jsonl": b'{"format": 2, "path": "a"}\n'})
    with pytest.raises(CorpuskitError, match="format 2"):
        discover_files([tmp_path])


def test_decompression_bomb_is_rejected(tmp_path):
    write_files(tmp_path, {"bomb.tsv.gz": gzip.compress(b"a\tb\n" * (1 << 18)) * 1000})
    with pytest.raises(InvalidFileError, match="times its size"):
        discover_files([tmp_path]).bitexts[0].read_head(90 << 20)


def test_corrupt_manifest_and_stats_do_not_abort_discovery(tmp_path):
    stats = {"format": "corpuskit-corpus", "format_version": 1, "langs": ["en", "vi"]}
    manifest = b"[" * 100_000 + b'\n{"format": 1, "path": "a.srt", "url": "half \\ud800"}'
    write_files(tmp_path, {"old/stats.json": json.dumps(stats).encode(), "stats.json": b"[" * 100_000})
    write_files(tmp_path, {"a.srt": SRT, "manifest.jsonl": manifest})
    discovered = discover_files([tmp_path, tmp_path / "old"])
    assert [file.origin for file in discovered.subtitles] == ["half ?"]
    (rejected,) = discovered.rejected
    assert rejected.detail.startswith("old is ")
    assert str(tmp_path) not in rejected.detail


def test_directories_are_read_to_the_maximum_depth(tmp_path):
    deepest = "d/" * MAX_DIRECTORY_DEPTH
    files = {f"{deepest}a.srt": SRT, f"{deepest}d/b.srt": SRT}
    write_files(tmp_path, files)
    write_zip(tmp_path / "deep.zip", files)
    discovered = discover_files([tmp_path])
    assert [file.document for file in discovered.subtitles] == [f"{deepest}a.srt", f"deep.zip/{deepest}a.srt"]
    assert get_reasons(discovered) == {f"{deepest}d": "too_large", f"deep.zip/{deepest}d/b.srt": "too_large"}


def test_hidden_directories_in_an_archive_are_skipped(tmp_path):
    members = dict.fromkeys(("./a.srt", ".ipynb_checkpoints/a.srt"), "1\n00:00:01,000 --> 00:00:02,000\nHi.\n")
    files = discover_files([write_zip(tmp_path / "a.zip", members)])
    assert [file.document for file in files.subtitles] == ["a.zip/a.srt"]
    assert [file.reason for file in files.rejected] == ["hidden"]
