"""Text repair for the sentence pairs of a bitext."""

import re
import unicodedata

import polars as pl

from corpuskit.subtitles.annotations import detect_annotation_conventions
from corpuskit.text.language_codes import LanguagePair
from corpuskit.text.markup import strip_markup
from corpuskit.text.repair import repair_for_language, repair_text
from corpuskit.text.rows import map_matching_rows

_DASH = "[-‐–—―－]"
_QUOTE = "[\"“”„«»「『'‘]"
# A dash before a digit is a minus sign, and one before a lowercase letter is an option or a suffix.
_DIALOGUE_DASH = rf"^(?:{_DASH}{{1,2}}|>>+)(?: +([^-‐–—―－])|([\p{{Lu}}\p{{Lo}}¿¡]|\.\.\.|…))"
_INNER_DIALOGUE_DASH = rf"([.!?…]) {_DASH} ?([\p{{Lu}}\p{{Lo}}¿¡])"
_TURN_MARKER = rf"^(?:{_DASH}|>>|[•·・*−]|{_QUOTE})"  # the counterparts of a dialogue dash in a translation
_LABEL_CANDIDATE = r"^[^:：,;!?]{1,45}[:：]"
_SPEAKER_LABEL = re.compile(
    rf"(?:(?:{_DASH}|>>) ?)?(?:[\[(【（](?P<bracketed>[^\W\d_][^\[\]()]{{1,40}})[\])】）]"
    rf"|(?P<name>[^\W\d_][\w .'’#&-]{{0,30}}?)(?: ?[\[(][^\[\]()]{{1,20}}[\])])?) ?(?:: |：) *(?!{_QUOTE})(?=\S)"
)
_COLON = r"：|(?:^|[^0-9]):|:(?:$|[^0-9])"  # not the one in 10:30
_MIN_TRANSCRIPT_FRACTION = 0.05  # of the rows that have a one-sided label


def repair_pairs(pairs: pl.DataFrame, langs: LanguagePair) -> pl.DataFrame:
    """Repair encoding damage in `source` and `target`, and remove markup, newlines and one-sided dialogue markers."""
    source, target = (
        _join_lines(repair_for_language(strip_markup(repair_text(pairs[side], [language])), language))
        for side, language in zip(("source", "target"), langs, strict=True)
    )
    source, target = _remove_one_sided_labels(source, target), _remove_one_sided_labels(target, source)
    return pairs.with_columns(
        source=_remove_one_sided_dashes(source, target), target=_remove_one_sided_dashes(target, source)
    )


def _join_lines(text: pl.Series) -> pl.Series:
    return map_matching_rows(text, "\n", lambda rows: rows.str.replace_all("\n", " "))


def _remove_one_sided_dashes(text: pl.Series, other_side: pl.Series) -> pl.Series:
    """Remove a leading dialogue dash from the rows of `text` whose `other_side` has no dash, bullet or quote there."""
    indexes = text.str.contains(_DIALOGUE_DASH).arg_true()
    if indexes.is_empty():
        return text
    rows = pl.DataFrame({"text": text.gather(indexes), "other": other_side.gather(indexes)})
    original, other = pl.col("text"), pl.col("other")
    stripped = original.str.replace(_DIALOGUE_DASH, "$1$2")
    stripped = (
        pl.when(other.str.contains(rf"(?:\s|[.!?…。！？]){_DASH}"))
        .then(stripped)
        .otherwise(stripped.str.replace_all(_INNER_DIALOGUE_DASH, "$1 $2"))
    )
    first_token = original.str.extract(r"^(\S\S+)")
    is_matched = other.str.contains(_TURN_MARKER) | other.str.contains(first_token, literal=True).fill_null(False)
    # "- 5 degrees" is a negative number, unless the other side also starts with a digit.
    is_minus = original.str.contains(rf"^{_DASH} [0-9]") & ~other.str.contains(r"^\d")
    is_kept = is_matched | is_minus | (other == "")
    return text.clone().scatter(indexes, rows.select(pl.when(is_kept).then(original).otherwise(stripped)).to_series())


def _remove_one_sided_labels(text: pl.Series, other_side: pl.Series) -> pl.Series:
    """Remove a leading speaker label from the rows of `text` whose `other_side` has neither a colon nor the name.

    All rows of `text` are evidence for which prefixes are speaker labels.
    """
    indexes = text.str.contains(_LABEL_CANDIDATE).arg_true()
    others = other_side.gather(indexes)
    is_one_sided = ~others.str.contains(_COLON) & (others != "")
    if not is_one_sided.any():
        return text
    candidates = text.gather(indexes)
    labels = detect_annotation_conventions(candidates.to_list()).speaker_labels
    rows = candidates.filter(is_one_sided).to_list()
    matches = {
        index: match
        for index, (row, other) in enumerate(zip(rows, others.filter(is_one_sided), strict=True))
        if (match := _SPEAKER_LABEL.match(row))
        and (match["name"] in labels or (match["bracketed"] and not match["bracketed"].islower()))
        and not _contains_name(other, match["name"] or match["bracketed"])
    }
    # A recurring prefix such as "Secondly:" or "Brexit:" resembles a name, so a name counts only in a transcript.
    # Capitals, brackets and roles identify a label within its own row.
    is_transcript = len(matches) >= _MIN_TRANSCRIPT_FRACTION * len(text)
    for index, match in matches.items():
        if is_transcript or match["bracketed"] or detect_annotation_conventions([rows[index]]).speaker_labels:
            rows[index] = rows[index][match.end() :]
    return text.clone().scatter(indexes.filter(is_one_sided), rows)


def _contains_name(text: str, name: str) -> bool:
    """Return whether a word of `name` occurs in `text`, ignoring case and diacritics."""
    text_words, name_words = (
        set(
            re.findall(
                r"[a-z]+|[^\W\da-z_]+", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", part.lower()))
            )
        )
        for part in (text, name)
    )
    return not text_words.isdisjoint(name_words)
