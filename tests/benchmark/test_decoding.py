"""A stray byte in UTF-8 affects only its own line, and references and `translate`'s input get no other repair."""

from pathlib import Path

import pytest
from support.toy_corpus import (
    TINY_OPTIONS,
    decode_training_targets,
    generate_pairs,
    invoke_benchmark,
    invoke_cli,
    prepare_dataset,
    read_lines,
    write_pairs,
)

from corpuskit.benchmark.translation import TextTranslator

TRAINED_RUN = Path(__file__).parents[1] / "data" / "format_v1" / "benchmark" / "finished" / "convs2s" / "en-vi"
STRAY_BYTES = [b"\x92", b"\xe9", b"\xff"]
# Valid UTF-8 that `clean` would repair.
REPAIRABLE_LINES = [
    "TÃ´i yÃªu mÃ¨o.",
    "Ðây là cá.",
    "Tôi &amp; t#7889;t <i>mèo</i>.",
    '"Tôi nói ""không"" nhé."',
    "['Một.', 'Hai.']",
    "- Tôi  ăn\xa0cơm.",
    "To\u0302i an com.",
]


def insert_stray_byte(data, line_index, stray_byte):
    lines = data.split(b"\n")
    lines[line_index] = lines[line_index].replace(b" ", b" " + stray_byte, 1)
    return b"\n".join(lines)


def corrupt_file(path, line_index, stray_byte):
    path.write_bytes(insert_stray_byte(path.read_bytes(), line_index, stray_byte))


def list_changed_indexes(actual, expected):
    return [index for index, (first, second) in enumerate(zip(actual, expected, strict=True)) if first != second]


@pytest.fixture
def translator_inputs(monkeypatch):
    """The lines that reach the translator, which still runs."""
    inputs, translate_lines = [], TextTranslator.translate_lines

    def record_lines(translator, lines):
        inputs.extend(lines)
        return translate_lines(translator, lines)

    monkeypatch.setattr(TextTranslator, "translate_lines", record_lines)
    return inputs


@pytest.mark.parametrize("stray_byte", STRAY_BYTES)
def test_stray_byte_in_training_text_and_references_affects_only_its_line(tmp_path, stray_byte):
    pairs = generate_pairs(90, tokenized=False)
    write_pairs(tmp_path / "data" / "train", pairs[30:])
    write_pairs(tmp_path / "data" / "dev", pairs[:10])
    write_pairs(tmp_path / "test", pairs[10:30])
    corrupt_file(tmp_path / "data" / "train.vi", 7, stray_byte)
    corrupt_file(tmp_path / "test.vi", 4, stray_byte)
    arguments = "--eval", tmp_path / "test", *TINY_OPTIONS, "--steps", 1

    invoke_benchmark(tmp_path / "runs", tmp_path / "data", *arguments)
    references = read_lines(tmp_path / "runs" / "miniformer" / "en-vi" / "test.ref")
    assert list_changed_indexes(references, [target for _, target in pairs[10:30]]) == [4]

    training_targets = decode_training_targets(prepare_dataset(tmp_path / "data", tmp_path / "runs", *arguments))
    assert list_changed_indexes(training_targets, [f"{target[:-1]} ." for _, target in pairs[30:]]) == [7]


def test_valid_utf8_references_are_scored_verbatim(tmp_path):
    pairs = generate_pairs(60, tokenized=False)
    references = REPAIRABLE_LINES + [target for _, target in pairs[:10]]
    write_pairs(tmp_path / "data" / "train", pairs[30:])
    write_pairs(tmp_path / "test", [(source, line) for (source, _), line in zip(pairs, references, strict=False)])
    invoke_benchmark(tmp_path / "runs", tmp_path / "data", "--eval", tmp_path / "test", *TINY_OPTIONS, "--steps", 1)
    assert (tmp_path / "runs/miniformer/en-vi/test.ref").read_bytes() == (tmp_path / "test.vi").read_bytes()


@pytest.mark.parametrize("stray_byte", STRAY_BYTES)
def test_stray_byte_in_translate_input_affects_only_its_line(translator_inputs, stray_byte):
    lines = [f"{source} “{target}”" for source, target in generate_pairs(6, tokenized=False)]
    result = invoke_cli("translate", TRAINED_RUN, input=insert_stray_byte("\n".join(lines).encode(), 2, stray_byte))
    assert len(result.stdout.splitlines()) == len(lines)
    assert list_changed_indexes(translator_inputs, lines) == [2]


def test_valid_utf8_translate_input_is_not_repaired(translator_inputs):
    invoke_cli("translate", TRAINED_RUN, input="\n".join(REPAIRABLE_LINES).encode())
    assert translator_inputs == REPAIRABLE_LINES
