"""Subtitle tracks inside video files."""

import sys

import pytest
from support.documents import write_video

from corpuskit.inputs.discovery import discover_files

PAIRS = [
    ("The ferry leaves at six, so we have to hurry.", "Phà rời bến lúc sáu giờ, nên chúng ta phải nhanh lên."),
    ("I have not bought the tickets yet.", "Tôi vẫn chưa mua vé."),
    ("Where did you put the money?", "Bạn đã để tiền ở đâu?"),
    ("It is in the pocket of your blue coat.", "Nó ở trong túi áo khoác màu xanh của bạn."),
]
ENGLISH, VIETNAMESE = zip(*PAIRS, strict=True)


@pytest.mark.parametrize(("name", "codecs"), [("Ferry.mkv", ("subrip", "ass")), ("Ferry.mp4", ("mov_text",) * 2)])
def test_tracks_are_aligned(align, tmp_path, name, codecs):
    write_video(tmp_path / name, [(codecs[0], "eng", ENGLISH), (codecs[1], "vie", VIETNAMESE)])
    (tmp_path / "truncated.mkv").write_bytes(b"\x1aE\xdf\xa3")
    assert align(tmp_path) == PAIRS


def test_a_track_pairs_with_a_subtitle_file(align, tmp_path):
    write_video(tmp_path / "Ferry.mkv", [("subrip", "und", ENGLISH)])
    cues = (
        f"1\n00:00:0{3 * index},000 --> 00:00:{3 * index + 2:02},500\n{text}\n\n"
        for index, text in enumerate(VIETNAMESE)
    )
    (tmp_path / "Ferry.vi.srt").write_text("".join(cues), encoding="utf-8")
    assert align(tmp_path) == PAIRS


def test_track_names_are_unique(tmp_path):
    write_video(tmp_path / "Ferry.mkv", [("subrip", language, ENGLISH) for language in ("eng", "eng", "ger", "und")])
    assert {file.document: file.language for file in discover_files([tmp_path]).subtitles} == {
        "Ferry.mkv/Ferry.en.srt": "en",
        "Ferry.mkv/2/Ferry.en.srt": "en",
        "Ferry.mkv/Ferry.de.srt": "de",
        "Ferry.mkv/Ferry.srt": None,
    }


def test_a_video_without_tracks_or_without_the_extra_is_rejected(tmp_path, monkeypatch):
    write_video(tmp_path / "Ferry.mp4", [])
    assert [file.detail for file in discover_files([tmp_path]).rejected] == ["the video has no subtitle track"]
    monkeypatch.setitem(sys.modules, "av", None)
    [file] = discover_files([tmp_path]).rejected
    assert file.reason == "missing_extra" and "[video]" in file.detail
