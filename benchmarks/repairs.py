"""Measure the text repairs on NTREX: rows changed in correct text, rows restored after corruption, and CPU time.

DATA/ntrex holds news.LANGUAGE.xz and document-ids.txt. Correct text is repaired both as one column and by article.

Usage: python benchmarks/repairs.py DATA
"""

import argparse
import lzma
import sys
import time
from collections.abc import Callable
from itertools import accumulate, groupby, pairwise
from pathlib import Path

import polars as pl

from corpuskit.text import repair
from corpuskit.text.decoding import decode_text
from corpuskit.text.encoding_damage import has_encoding_damage
from corpuskit.text.legacy_vietnamese import convert_legacy_vietnamese
from corpuskit.text.ocr import repair_ocr_errors
from corpuskit.text.right_to_left import repair_rtl_punctuation
from corpuskit.text.wrong_code_page import repair_wrong_code_page

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import corruptions

REPAIRS: dict[str, Callable[[pl.Series, str], pl.Series]] = {
    "VNI, TCVN3, VIQR": lambda text, _: convert_legacy_vietnamese(text),
    "wrong code page": lambda text, language: repair_wrong_code_page(text, [language, "hr", "ru", "tr"]),
    "presentation forms": lambda text, _: repair.replace_presentation_forms(text),
    "RTL punctuation": lambda text, _: repair_rtl_punctuation(text),
    "OCR l and I": repair_ocr_errors,
    "all repairs": lambda text, language: apply_all_repairs(text, language),
}
CORRUPTIONS: list[tuple[str, str, Callable[[str], bytes]]] = [
    ("VNI bytes", "vi", corruptions.encode_vni),
    ("TCVN3 bytes", "vi", corruptions.encode_tcvn3),
    ("VIQR", "vi", corruptions.encode_viqr),
    ("cp1256 as cp1252", "ar", lambda text: text.encode("cp1256", "ignore").decode("cp1252", "ignore").encode()),
    ("punctuation first", "ar", lambda text: corruptions.move_punctuation_first(text).encode()),
    *(("l and I swapped", code, lambda text: corruptions.swap_l_and_i(text).encode()) for code in ("en", "de", "vi")),
]
TIMING_REPEATS = 10  # gives a column of about the size of a shard


def apply_all_repairs(text: pl.Series, language: str) -> pl.Series:
    return repair.repair_for_language(repair.repair_text(text, [language]), language)


def load_columns(directory: Path) -> dict[str, pl.Series]:
    paths = sorted(directory.glob("news.*.xz"))
    return {
        path.name.split(".")[1]: pl.Series(lzma.decompress(path.read_bytes()).decode().splitlines()) for path in paths
    }


def report_false_positives(columns: dict[str, pl.Series], article_bounds: list[int]) -> None:
    print("rows of correct text changed (as one column / by article)")
    for name, repair_column in REPAIRS.items():
        counts = []
        for language, text in columns.items():
            by_article = pl.concat(repair_column(text[start:end], language) for start, end in pairwise(article_bounds))
            counts.append(f"{language} {(repair_column(text, language) != text).sum()}/{(by_article != text).sum()}")
        print(f"  {name:20}", *counts)
    print(
        f"  {'flagged as damaged':20}",
        *(f"{code} {has_encoding_damage(text, code).sum()}" for code, text in columns.items()),
    )


def report_recall(columns: dict[str, pl.Series]) -> None:
    print("corrupted rows restored exactly")
    for name, language, corrupt in CORRUPTIONS:
        expected = apply_all_repairs(columns[language], language)
        corrupted = pl.Series(decode_text(corrupt("\n".join(expected))).split("\n"))
        is_restored = (apply_all_repairs(corrupted, language) == expected).filter(corrupted != expected)
        print(f"  {name:20} {language} {is_restored.mean():.1%} of {len(is_restored):,}")
    print('rows flagged after each non-ASCII character became "?"')
    for language in ("vi", "de", "ar", "zh"):
        corrupted = pl.Series(map(corruptions.replace_non_ascii, columns[language]))
        is_flagged = has_encoding_damage(corrupted.filter(corrupted != columns[language]), language)
        print(f"  {language} {is_flagged.mean():.1%} of {len(is_flagged):,}")


def report_cpu_time(columns: dict[str, pl.Series]) -> None:
    print("CPU microseconds per row of correct text, all repairs")
    for language, text in columns.items():
        column = pl.concat([text] * TIMING_REPEATS, rechunk=True)
        start = time.process_time()
        apply_all_repairs(column, language)
        print(f"  {language} {(time.process_time() - start) / len(column) * 1e6:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA", help="directory that contains ntrex/")
    directory = parser.parse_args().data / "ntrex"
    columns = load_columns(directory)
    document_ids = (directory / "document-ids.txt").read_text(encoding="utf-8").splitlines()
    report_false_positives(columns, [0, *accumulate(len(list(rows)) for _, rows in groupby(document_ids))])
    report_recall(columns)
    report_cpu_time(columns)


if __name__ == "__main__":
    main()
