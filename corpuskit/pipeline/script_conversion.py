"""The step that converts the Chinese side of each pair to the script of `--chinese-script`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from corpuskit.corpus.shards import write_layer
from corpuskit.errors import CorpuskitError
from corpuskit.language.chinese_script import ScriptName, convert_script, get_script_name
from corpuskit.pipeline.cache import StepCache
from corpuskit.pipeline.ingestion import RawShard
from corpuskit.testsets.loading import TestSet
from corpuskit.text.language_codes import LanguagePair, get_base_language
from corpuskit.text.sentence_hash import hash_sentences

_PAIRS_FILE = "pairs.parquet"


def validate_script_conversion(language_pairs: Sequence[LanguagePair], script: ScriptName) -> None:
    codes = [code for langs in language_pairs for code in langs if _is_chinese(code)]
    if not codes:
        raise CorpuskitError("--chinese-script requires zh, zh_CN or zh_TW in --langs")
    for code in codes:
        if get_script_name(code) not in (None, script):
            raise CorpuskitError(f"--chinese-script {script} contradicts {code} in --langs")
    if any(all(map(_is_chinese, langs)) for langs in language_pairs):
        raise CorpuskitError("--chinese-script cannot be used when both sides of a pair are Chinese")


def strip_chinese_region(langs: LanguagePair, script: ScriptName | None) -> LanguagePair:
    """Return the languages to look for in the input: with `script`, Chinese of any region."""
    return LanguagePair(*("zh" if script and _is_chinese(code) else code for code in langs))


def convert_shards(
    shards: Sequence[RawShard], langs: LanguagePair, script: ScriptName | None, cache: StepCache
) -> list[RawShard]:
    if not script or not (side := _find_chinese_side(langs)):
        return list(shards)
    jobs = [(shard.path, side, script) for shard in shards]
    results = cache.map_cached("Converting Chinese", _convert_shard, jobs)
    return [replace(shard, path=directory / _PAIRS_FILE) for shard, (directory, _) in zip(shards, results, strict=True)]


def add_converted_lines(test_set: TestSet, script: ScriptName | None) -> TestSet:
    """Append the converted form of the lines of `test_set`, which a converted pair can overlap."""
    if not script or not test_set.langs or not (side := _find_chinese_side(test_set.langs)):
        return test_set
    lines = {"source": test_set.source, "target": test_set.target}
    converted = lines | {side: convert_script(pl.Series(lines[side], dtype=pl.String), script).to_list()}
    if converted == lines:
        return test_set
    return replace(
        test_set,
        source=test_set.source + converted["source"],
        target=test_set.target + converted["target"],
        documents=test_set.documents and test_set.documents * 2,
    )


def _is_chinese(code: str) -> bool:
    return get_base_language(code) == "zh"


def _find_chinese_side(langs: LanguagePair) -> str | None:
    return next((side for side, code in zip(langs._fields, langs, strict=True) if _is_chinese(code)), None)


def _convert_shard(job: tuple[Path, str, ScriptName], directory: Path) -> None:
    path, side, script = job
    pairs = pl.read_parquet(path, glob=False)
    documents = pairs["document" if side == "source" else "target_document"]
    pairs = pairs.with_columns(convert_script(pairs[side], script, documents).alias(side))
    if f"{side}_hash" in pairs:
        pairs = pairs.with_columns(pl.Series(f"{side}_hash", hash_sentences(pairs[side])))
    write_layer(pairs, directory / _PAIRS_FILE)
