"""Remove caption annotations from cue text: sound descriptions, lyrics, speaker labels and translator notes.

Brackets and colons have different functions in a film and in a lecture, so conventions are detected per file.
"""

import re
from collections import Counter
from itertools import filterfalse
from typing import NamedTuple

from corpuskit.subtitles.credits import TRANSLATOR_NOTE

_BRACKETS = re.compile(r"\[[^\[\]]*+\]|［[^［］]*+］|【[^【】]*+】|[(（](?:[^()（）]++|[(（][^()（）]*+[)）])*+[)）]")
_ASTERISK_SPAN = re.compile(r"(?m)(?:^|(?<=^- )|(?<=^-)|(?<=[.!?] ))\* ?[^\W\d][^*]*+\*(?=$|\s)")
# Half of a sound description that spans two cues.
_UNMATCHED_SQUARE_BRACKET = re.compile(r"\A(?:\[[^\[\]()]*+\Z|[^\[\]()]*+\])")
_WORD = re.compile(r"[^\W\d_]{3}|[^\W\d_\x00-\u052f]|[♪♫♬♩]|\A\[\?+\]|\A\W*[^\W\d_]{2}\W*\Z")
_FORMULA = re.compile(r"[=+^]|[A-Za-z]\(|\b(?:sin|cos|tan|log)\b")
_SOUND_DESCRIPTION = re.compile(
    r"(?i)\W(?:\w+ )?(?:laugh|chuckl|sigh|gasp|groan|grunt|cough|sob|scoff|sniff|whisper|applau|music|cheer|inaudible"
    r"|indistinct|clears throat"
    r"|crosstalk|cười|vỗ tay|thở dài|nhạc|risas?|ríe|aplausos|rires?|lacht|seufzt|笑)\w{0,4}\W\Z"
)
_FURIGANA = re.compile(r"[(（][\u3041-\u30ff ]+[)）]")
_LINE_INITIAL_PARENTHETICAL = re.compile(r"\n(?:- ?)?[(（] ?[^\W\d_]{2}[^()（）]*+(?:[)）](?![ ,.]*[a-zà-ỹ])|[(（])")
_SENTENCE_FINAL_CHARACTERS = tuple(".!?…。！？♪:)]）-–—>≪≫＜《〈⦅｟")

# Japanese and Chinese broadcast captions prefix a line with a pictogram of its source, such as a phone or a television.
CAPTION_SOURCE_SYMBOLS = "📱📲📞☎☏✆📺📻🔈🔉🔊📢📣🎤🎙💻🖥📼🖭🎧⚡⚞⚟"
_CAPTION_SOURCE = re.compile(
    rf"(?m)(?:^|(?<=[-。！？)）≪≫＜《〈⦅｟])) ?(?:[{CAPTION_SOURCE_SYMBOLS}]\ufe0f? ?)++"
    r"(?=.{0,40}[\u3040-\u9fff]|$)|[⚞⚟]"
)

_MUSIC_SYMBOLS = "♪♫♬♩🎵🎶¶"
_LYRICS_MARKER = re.compile(f"[{_MUSIC_SYMBOLS}]+|(?:^|(?<=^- ))#+(?= |$|[^\\W\\d][^\\s#]*+ )|(?<= )#+$", re.MULTILINE)
_MUSIC_MARKER = re.compile(f"[{_MUSIC_SYMBOLS}]+")
_HASH_MARKED_LYRICS = re.compile(r"\n(?:- )?#++(?:[ \n]|[^\n#]*+(?:\n[^\n#]*+)?(?<= )#)")
_MIN_AMBIGUOUS_MARKERS = 5  # fewer markers like those of "#metoo began" and "Press #" are speech
_TURN_START = re.compile(r"\n(?=[-–—])")

_SPEAKER_LABEL = re.compile(
    r"(?m)(?:^(?:[-–—]|>>)? ?|(?<=[.!?] ))([^\W\d_][\w .'’#&/-]{0,30}+)(?::(?=\s|$|[^\W\d_])|：) ?"
)
# `[SPEAKER_00]:` from diarization, or `(Anna):`. Excludes `[1]:`, `(a):` and `(in other words):`.
_BRACKETED_SPEAKER_LABEL = re.compile(
    r"(?m)(?:^(?:[-–—]|>>)? ?|(?<=[.!?] )|(?<=[。！？]))"
    r"(?:[\[［【](?:[^\W\d_]|\?)[\w .,'’#&/?-]{0,40}+[\]］】]|[(（][^\W\d_a-z][\w .'’#&/-]{0,40}+[)）]) ?[:：] ?"
)
_SPEAKER_ROLE = re.compile(
    r"(?:(?:young|old|male|female) )?(?:man|woman|boy|girl|narrator|announcer|reporter|interviewer|host|voice|both|all"
    r"|audience|speaker|student|instructor|người dẫn chuyện|narrador|narrateur|erzähler|旁白|spk)"
    r"(?:[ _]?#?\d+| on \w+)?"
)
# Phrases that precede a colon at the start of a sentence but are not speaker labels.
_INTRODUCTORY_PHRASE = re.compile(
    r"(?:remember|note|look|listen|warning|attention|caution|question|answer|example|hint|tip|step|rule|part|chapter"
    r"|lesson|episode|day|number|fact|problem|solution|first|second|third|one|two|three|next|then|now|so|and|but|ok|okay"
    r"|yes|no|well|again|quote|translation|ps|fyi|http|https|nhớ|bước|phần|tập|chương|một|hai|ba|hỏi|đáp|là|nota"
    r"|recuerda|paso|also|achtung|frage|aber|und)(?: \w+)?"
)


class AnnotationConventions(NamedTuple):
    """How one file marks speakers and sounds."""

    speaker_labels: frozenset[str]
    has_parenthesized_sounds: bool
    lyrics_marker: re.Pattern[str]


def detect_annotation_conventions(texts: list[str]) -> AnnotationConventions:
    full_text = "\n" + "\n".join(texts)
    sample = texts[:: len(texts) // 60 + 1]
    is_uppercase_file = sum(map(str.isupper, sample)) > len(sample) / 2
    parenthetical_count = (
        len(_LINE_INITIAL_PARENTHETICAL.findall(full_text)) if "(" in full_text or "（" in full_text else 0
    )
    has_hash_lyrics = "#" in full_text and (
        _HASH_MARKED_LYRICS.search(full_text + "\n")
        or sum("#" in marker for marker in _LYRICS_MARKER.findall(full_text)) >= _MIN_AMBIGUOUS_MARKERS
    )
    return AnnotationConventions(
        _find_speaker_labels(texts, full_text, is_uppercase_file),
        parenthetical_count >= max(3, len(texts) / 60),
        _LYRICS_MARKER if has_hash_lyrics else _MUSIC_MARKER,
    )


def remove_annotations(text: str, conventions: AnnotationConventions) -> str:
    """Return one cue's `text` without annotations. Lines can be left empty or with only a dialogue dash."""
    text = _CAPTION_SOURCE.sub("", text)
    has_colon = ":" in text or "：" in text
    if has_colon:
        text = TRANSLATOR_NOTE.sub("", text)
        text = _BRACKETED_SPEAKER_LABEL.sub(_get_label_replacement, text)
    text = _BRACKETS.sub(lambda match: _remove_bracketed_sound(match, conventions), text)
    if text.count("[") != text.count("]"):
        text = _UNMATCHED_SQUARE_BRACKET.sub("", text)
    if "*" in text:
        text = _ASTERISK_SPAN.sub(_remove_asterisk_sound, text)
    if conventions.lyrics_marker.search(text):
        text = "\n".join(_remove_lyrics(turn, conventions.lyrics_marker) for turn in _TURN_START.split(text))
    if has_colon and conventions.speaker_labels:
        text = _remove_speaker_labels(
            "\n".join(line.strip().replace(" :", ":") for line in text.split("\n")), conventions.speaker_labels
        )
    return text


def _remove_bracketed_sound(match: re.Match[str], conventions: AnnotationConventions) -> str:
    brackets, text = match[0], match.string
    before, after = text[max(match.start() - 4, 0) : match.start()], text[match.end() : match.end() + 4]
    if _FURIGANA.fullmatch(brackets):
        return ""
    is_subscript = before[-1:].isascii() and before[-1:].isalnum() and not brackets.isupper()  # f(x), list[first]
    if is_subscript or not _WORD.search(brackets) or _FORMULA.search(brackets[1:]):
        return brackets
    if after.startswith(":") and before.rstrip().isupper():  # MAN (on radio):
        return ""
    if brackets[0] not in "(（" or conventions.has_parenthesized_sounds or _SOUND_DESCRIPTION.match(brackets):
        return ""
    # A parenthetical inside a sentence is part of the speech.
    starts_sentence = not before.strip() or before.rstrip(' \n"”').endswith(_SENTENCE_FINAL_CHARACTERS)
    return "" if starts_sentence and not _is_sentence_continued(match) else brackets


def _remove_asterisk_sound(match: re.Match[str]) -> str:
    return match[0] if _is_sentence_continued(match) else ""  # asterisks also mark emphasis


def _is_sentence_continued(match: re.Match[str]) -> bool:
    """Return whether a lowercase letter, a comma or a period follows `match`."""
    after = match.string[match.end() : match.end() + 4].lstrip()
    return after[:1].islower() or after.startswith((",", ". "))


def _remove_lyrics(turn: str, marker: re.Pattern[str]) -> str:
    """Remove the text of `turn` that lyrics markers enclose, precede or follow."""
    segments = marker.split(turn)
    if len(segments) == 1:
        return turn
    before, after = segments[0], segments[-1]
    is_sung = len(segments) == 2 and not _WORD.search(after) and not before.endswith("\n")
    if is_sung:
        return ""
    if not _WORD.search("".join(segments[1:-1])) and not after.startswith("\n"):
        return before
    return before + after


def _find_speaker_labels(texts: list[str], full_text: str, is_uppercase_file: bool) -> frozenset[str]:
    label_counts: Counter[str] = Counter()
    for text in texts:
        if ":" in text or "：" in text:
            for match in _SPEAKER_LABEL.finditer(_BRACKETS.sub("", text).replace(" :", ":")):
                name = match[1].strip()
                # "DNA: the code of life" continues in lowercase, which is rare after a speaker label.
                is_candidate = not _is_sentence_continued(match) or _SPEAKER_ROLE.fullmatch(name.lower())
                if is_candidate and not _INTRODUCTORY_PHRASE.fullmatch(name.lower()):
                    label_counts[name] += 1
    names = {name for name in label_counts if _is_plausible_name(name, is_uppercase_file)}
    labels = {name for name in label_counts if _SPEAKER_ROLE.fullmatch(name.lower())}
    if not is_uppercase_file:
        uppercase_names = {name for name in label_counts if name.isupper() and len(name) > 1}
        names -= uppercase_names
        labels |= uppercase_names - _find_acronyms(uppercase_names, label_counts, full_text)
    names -= labels
    recurring_names = {name for name in names if label_counts[name] > 1}
    if recurring_names and (len(recurring_names) + len(labels) >= 2 or len(names) >= 3):
        labels |= recurring_names
    if len(labels | names) >= 3 and not is_uppercase_file and any(not name.isupper() for name in labels):
        first_words = {name: name.split()[0].lower() for name in names - labels if name.istitle()}
        words = _find_words(set(first_words.values()), full_text)
        labels |= {name for name, word in first_words.items() if word not in words}
    return frozenset(labels)


def _find_words(candidates: set[str], text: str) -> set[str]:
    """Return the `candidates` that occur in `text` as whole words."""
    tokens = set(text.split())  # distinct tokens are few, and most need no regex
    words = set(re.findall(r"\w+", " ".join(filterfalse(str.isalpha, tokens))))
    return {word for word in candidates if word in words or (word.isalpha() and word in tokens)}


def _find_acronyms(uppercase_names: set[str], label_counts: Counter[str], full_text: str) -> set[str]:
    """Return the `uppercase_names` that also occur mid-sentence: an acronym ("SQL") does, a label ("BINH") does not."""
    rare_names = {name for name in uppercase_names if label_counts[name] <= 2}
    return rare_names and rare_names.intersection(re.findall(r" ([A-Z](?<=[a-zà-ỹ] .)[A-Z\d]++)", full_text))


def _is_plausible_name(name: str, is_uppercase_file: bool) -> bool:
    words = name.split()
    if name.lower() == name.upper():  # a caseless script, in which "he said:" resembles a name
        return len(words) <= 2 and len(name) <= 6 and not name.endswith(("说", "說", "是", "问", "問", "道"))
    return len(words) <= (2 if is_uppercase_file else 3) and not any(word.islower() for word in words)


def _remove_speaker_labels(text: str, labels: frozenset[str]) -> str:
    def replace_label(match: re.Match[str]) -> str:
        return _get_label_replacement(match) if match[1].strip() in labels else match[0]

    return _SPEAKER_LABEL.sub(replace_label, text).replace("- \n", "- ")


def _get_label_replacement(label: re.Match[str]) -> str:
    """A label after a dash or after the start of the cue marks a speaker change, so it becomes a dialogue dash."""
    return "\n- " if label.start() or label[0][0] in "-–—> " else ""
