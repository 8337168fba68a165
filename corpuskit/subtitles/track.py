"""Convert a subtitle file to one track of sentences per requested language."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from corpuskit.errors import InvalidFileError
from corpuskit.language.identification import get_profile_columns
from corpuskit.subtitles.cues import Cue
from corpuskit.subtitles.dialogue import keep_dialogue
from corpuskit.subtitles.languages import LanguagePartition, split_by_language
from corpuskit.subtitles.read import read_cues
from corpuskit.subtitles.sentences import build_sentences
from corpuskit.text.language_codes import LanguagePair, get_base_language, is_same_language
from corpuskit.text.repair import repair_for_language

SOURCE, TARGET = 0, 1
_MIN_MIXED_LANGUAGE_FRACTION = 0.15  # of the words; a source file with this much target text is untranslated
_MAX_IDENTIFIED_CHARACTERS = 300  # of a paragraph


@dataclass(frozen=True)
class Track:
    side: int  # SOURCE or TARGET
    language: str  # as identified; for Chinese it includes the script
    sentences: pl.DataFrame  # see `build_sentences`
    warning: str | None  # reports text in a second language


def read_dialogue(data: bytes, name: str, languages: Collection[str]) -> list[Cue]:
    """Return the spoken cues of a subtitle file. `languages` are those that it may be in."""
    cues = keep_dialogue(read_cues(data, name), languages)
    if not cues:
        raise InvalidFileError("contains no dialogue, only signs, songs, sounds or empty cues", "no_dialogue")
    return cues


def build_tracks(cues: list[Cue], label: str | None, langs: LanguagePair) -> list[Track]:
    """Return one track, or two for a bilingual file. `label` is the language in the file's path or manifest."""
    partitions = split_by_language(cues, langs, label)
    tracks = []
    for partition in partitions:
        if (side := _select_side(partition, label, langs)) is None:
            continue
        warning = None
        if partition.second_language_fraction >= _MIN_MIXED_LANGUAGE_FRACTION and partition.second_language:
            warning = f"{partition.second_language_fraction:.0%} of it is in {partition.second_language}"
            if side == SOURCE and is_same_language(partition.second_language, langs.target):
                raise InvalidFileError(f"is mostly still in {langs.source}: only {warning}", "untranslated")
        sentences = _segment_cues(tuple(partition.cues), langs[side])
        if len(sentences):
            tracks.append(Track(side, partition.language, sentences, warning))
    if not tracks:
        raise InvalidFileError(_describe_other_language(partitions, label, langs), "other_language")
    return tracks


def identify_prose_language(
    paragraphs: list[str], label: str | None, langs: LanguagePair
) -> tuple[int, str, str | None]:
    """Return the `side`, `language` and `warning` of a document, as in `Track`."""
    texts = (" ".join(paragraph[:_MAX_IDENTIFIED_CHARACTERS].split()) for paragraph in paragraphs if paragraph)
    cues = [Cue(1000 * index, 1000 * index + 1, text) for index, text in enumerate(texts)]
    partition = split_by_language(cues, langs, label)[0]
    second_language, fraction = partition.second_language, partition.second_language_fraction
    is_mixed = bool(second_language) and fraction >= _MIN_MIXED_LANGUAGE_FRACTION
    if is_mixed and second_language and label and is_same_language(second_language, label):  # partly translated
        partition = LanguagePartition(second_language, cues, partition.language, 1 - fraction)
    if (side := _select_side(partition, label, langs)) is None:
        raise InvalidFileError(_describe_other_language([partition], label, langs), "other_language")
    warning = f"{partition.second_language_fraction:.0%} of it is in {partition.second_language}" if is_mixed else None
    return side, partition.language, warning


@lru_cache(maxsize=2)  # the language pairs of one run share the tracks of a file
def _segment_cues(cues: tuple[Cue, ...], language: str) -> pl.DataFrame:
    # Repair precedes segmentation, which depends on letter case: OCR reads "It" as "lt".
    texts = repair_for_language(pl.Series([cue.text for cue in cues], dtype=pl.String), language).to_list()
    repaired = [cue if text == cue.text else cue._replace(text=text) for cue, text in zip(cues, texts, strict=True)]
    return build_sentences(repaired, language)


def _describe_other_language(partitions: list[LanguagePartition], label: str | None, langs: LanguagePair) -> str:
    detected = " and ".join(partition.language for partition in partitions)
    profiles = [get_profile_columns(partition.language) for partition in partitions]
    if label and "_" not in detected and get_profile_columns(label) in profiles:
        detected = label
    unprofiled = [language for language in langs if not get_profile_columns(language)]
    hint = f"; {unprofiled[0]} has no language profile, so put it in the file's name" if unprofiled else ""
    return f"is in {detected}{hint}"


def _select_side(partition: LanguagePartition, label: str | None, langs: LanguagePair) -> int | None:
    """Return the index in `langs` of the identified language. `label` supplies a region or an unprofiled language."""
    detected = partition.language
    is_requested = get_base_language(detected) in map(get_base_language, langs)
    if label and (get_base_language(label) == detected or not (is_requested or get_profile_columns(label))):
        detected = label
    elif detected == "zh_TW" and "zh_HK" in langs:
        detected = "zh_HK"
    return next((side for side, language in enumerate(langs) if is_same_language(detected, language)), None)
