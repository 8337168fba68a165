"""Small inputs with defects from real corpora. Each case has its files, `langs`, and the pairs in `expected.tsv`."""

from pathlib import Path

import pytest

CASES = sorted((Path(__file__).parents[1] / "data" / "clean-cases").iterdir())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_clean_keeps_exactly_the_expected_pairs(clean, case):
    expected = [tuple(line.split("\t")) for line in (case / "expected.tsv").read_text("utf-8").split("\n") if line]
    inputs = [path for path in case.iterdir() if path.name not in ("langs", "expected.tsv")]
    assert clean(*inputs, langs=(case / "langs").read_text().strip()).pairs == expected
