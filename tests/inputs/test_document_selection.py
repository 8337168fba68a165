"""Which files are documents, and which remain Moses text or are passed over."""

import textwrap

import pytest

from corpuskit.inputs.discovery import discover_bitext_files, discover_files

SENTENCES = [
    "The ferry leaves the harbor at six every morning, and it returns shortly before noon.",
    "Most of the passengers work on the island, where the factory is.",
    "They sleep during the crossing or read the local newspaper.",
]
LINES = "\n".join([*SENTENCES, "Wait. Come back!"] * 3) + "\n"
PARAGRAPHS = (" ".join(SENTENCES) + "\n") * 3
WRAPPED = textwrap.fill(PARAGRAPHS, 60)
DOUBLE_SPACED = "\n\n".join(SENTENCES * 2)
SRT = "1\n00:00:01,000 --> 00:00:02,000\nGo.\n"


def list_documents(directory, files, **options):
    for name, content in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(content, encoding="utf-8")
    discovered = discover_files([directory], **options)
    entries = discovered.documents + discovered.bitexts + discovered.subtitles + discovered.rejected
    assert sorted(entry.document for entry in entries) == sorted(files)
    return [file.document for file in discovered.documents]


@pytest.mark.parametrize(
    "files",
    [
        {"a.en": WRAPPED, "a.vi": PARAGRAPHS},
        {"a.en.txt": PARAGRAPHS, "a.vi": PARAGRAPHS},
        {"a.en.txt": LINES, "a.vi.txt": LINES + "One more.\n"},
        {"a.en.txt": LINES + "\n" + LINES, "a.ceb.txt": LINES + "\n" + LINES},
        {"en/a.txt": DOUBLE_SPACED, "pt_BR/a.txt": DOUBLE_SPACED},
        {"source.txt": "harbor\nthe morning ferry\nisland\n", "target.txt": "cảng\nchuyến phà sáng\nđảo\n"},
        {"pairs.txt": PARAGRAPHS.replace("\n", "\tText.\n"), "table.txt": "en,vi\nGo.,Đi.\n"},
        {"a.srt": SRT, "README.md": PARAGRAPHS, "LICENSE.txt": WRAPPED, "notes.txt": LINES, "b/README.md": LINES},
    ],
)
def test_files_that_are_not_documents(tmp_path, files):
    assert list_documents(tmp_path, files) == []


@pytest.mark.parametrize(
    "files",
    [
        {"a.en.txt": WRAPPED, "a.vi.txt": LINES},
        {"a.en.txt": PARAGRAPHS, "a.vi.txt": PARAGRAPHS},
        {"a.en.txt": DOUBLE_SPACED, "a.vi.txt": DOUBLE_SPACED + "\n\nOne more."},
        {"a.en.html": LINES, "a.vi.html": LINES},
        {"a.en.pdf": "", "a.vi.txt": LINES},
        {"0f3a.txt": LINES, "77c1.txt": PARAGRAPHS, "9b20.txt": LINES},
        {"README.md": LINES, "README.zh-CN.md": LINES},
    ],
)
def test_files_that_are_documents(tmp_path, files):
    assert list_documents(tmp_path, files) == sorted(files)


def test_a_translated_readme_among_subtitles_is_a_document(tmp_path):
    files = {"a.srt": SRT, "README.md": LINES, "vi/README.md": LINES, "LICENSE.md": LINES}
    assert list_documents(tmp_path, files) == ["README.md", "vi/README.md"]
    assert [file.reason for file in discover_files([tmp_path]).rejected] == ["not_bitext"]


def test_segmentation_makes_all_plain_text_a_document(tmp_path):
    files = {"a.en": LINES, "a.vi": LINES, "b.en.txt": LINES, "c.tsv": "Go.\tĐi.\n", "d.srt": SRT}
    assert list_documents(tmp_path, files, segmentation="lines") == ["a.en", "a.vi", "b.en.txt"]


def test_bitext_discovery_has_no_documents(tmp_path):
    list_documents(tmp_path, {"a.en.txt": PARAGRAPHS, "a.vi.txt": PARAGRAPHS, "b.pdf": "", "c.mkv": ""})
    discovered = discover_bitext_files([tmp_path])
    assert [file.document for file in discovered.bitexts] == ["a.en.txt", "a.vi.txt"]
    assert [file.reason for file in discovered.rejected] == ["unsupported", "not_text"]


def test_unequal_line_counts_suggest_segmentation(clean, tmp_path):
    list_documents(tmp_path, {"a.en": LINES, "a.vi": LINES + "One more.\n"})
    assert "--segmentation lines" in " ".join(clean(tmp_path, fails=True).split())
