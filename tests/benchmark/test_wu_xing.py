import re
import runpy
import sys
from pathlib import Path

import polars as pl
from support.toy_corpus import generate_pairs, write_pairs

SCRIPT_PATH = Path(__file__).parents[2] / "benchmarks" / "wu_xing.py"


def test_script_splits_four_to_one_and_prints_our_row_beside_the_paper(tmp_path, monkeypatch, capsys):
    overlong_pair = ("word " * 32, "Wort")
    write_pairs(tmp_path / "text/wmt14-en-de/train", [*generate_pairs(50), overlong_pair], ("en", "de"))
    options = ["--models", "Mini-Former", "--epochs", "1", "--set", "width=8", "--set", "embedding=8"]
    monkeypatch.setattr(sys, "argv", ["wu_xing.py", str(tmp_path), str(tmp_path / "work"), *options])
    runpy.run_path(str(SCRIPT_PATH), run_name="__main__")
    assert [len(pl.read_parquet(tmp_path / f"work/split/{name}.parquet")) for name in ("train", "test")] == [40, 10]
    output = capsys.readouterr().out
    assert re.search(r"\nOurs: Mini-Former \(en-de, test\) +[\d,]+ +0\.\d\d", output)
    assert re.search(r"\nPaper: Mini-Former +0.42 +0.22 +0.14 +0.09 +0.59/0.44/0.49", output)
