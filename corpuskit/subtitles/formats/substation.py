"""SubStation Alpha (ASS and SSA). Styles and override tags distinguish dialogue from signs, songs and notes."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from statistics import median
from typing import NamedTuple

from corpuskit.errors import InvalidFileError
from corpuskit.file_format import FileFormat
from corpuskit.subtitles.cues import Cue
from corpuskit.subtitles.formats.base import create_pattern_detector
from corpuskit.subtitles.timestamps import parse_timestamp_ms

_SIGNATURE = re.compile(r"\n[ \t]*(?:\[Script Info\]|\[Events\]|Dialogue:[^,\n]*,\d+:\d)", re.IGNORECASE)
_RECORD = re.compile(r"\n[ \t]*+(Format|Style|Dialogue) ?:(.*)", re.IGNORECASE)
_DEFAULT_EVENT_FIELDS = ["layer", "start", "end", "style", "name", "marginl", "marginr", "marginv", "effect", "text"]
_OVERRIDE_BLOCK = re.compile(r"\{[^{}]*+\}")
_DRAWING = re.compile(r"\\p[1-9].*?(?=\\p0|$)")
_KARAOKE_TAG = re.compile(r"\\[kK][fo]?\d")
_POSITION_TAG = re.compile(r"\\(?:pos|move)\s*\(")
_TYPESETTING_TAG = re.compile(r"\\(?:fn|fs\d|fr[xyz]?-?[\d.]*[1-9]|fa[xy]|i?clip|move|org|bord0)")
_EFFECT_TAG = re.compile(r"\\(?:fad|t\(|fn|fs\d|blur|[13]?c&?H)")
_GENERATED_EFFECT = re.compile(r"(?:fx|karaoke|template|code|banner|scroll)\b", re.IGNORECASE)
_SENTENCE_END = re.compile(r"""[.!?…。！？—-]["'”’」』»)]*$""")
_STYLE_NAME_TOKEN = re.compile(r"OP|ED|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")
_NON_SPEECH_STYLE_NAME = re.compile(
    r"signs?|signage|typeset\w*|ts|titles?|eptitle|logo|screen|onscreen|eyecatch|disclaimer|credits?|staff"
    r"|notes?|tn|tln|comments?|\w*songs?|lyrics?|kara|karaoke|romaji|kanji|opening|ending|insert"
    r"|carteles|cartel|letreros?|placas?|panneaux?|schild(?:er)?|надпис[ьи]|песня|.*(?:歌词|歌詞|注释|註釋|标题|標題|屏幕).*"
)
# "Ed" can be a character, so these names count only in upper case or if the events form at most two runs.
_THEME_SONG_STYLE_NAMES = frozenset({"op", "ed"})
_NON_SPEECH_ACTORS = frozenset({"sign", "signs", "text", "title", "caption", "on-screen", "onscreen", "song", "lyrics"})
_MAX_RUN_GAP_MS = 20_000
_MAX_SONG_DURATION_MS = 360_000


class _Event(NamedTuple):
    cue: Cue
    style: str
    tags: str  # the concatenated override blocks


def read_substation(text: str) -> list[Cue]:
    """Return the dialogue events. The main style is the non-sign style with the most distinct texts."""
    fonts: dict[str, str] = {}
    events = list(_read_events(text, fonts))
    styles = defaultdict(list)
    for event in events:
        styles[event.style].append(event)
    candidates = {style: group for style, group in styles.items() if not _is_sign_style(style, group)}
    if not candidates:
        return []
    main = max(candidates, key=lambda style: len({event.cue.text for event in candidates[style]}))
    dialogue_styles = {
        style
        for style, group in candidates.items()
        if style == main or not _is_non_dialogue_style(group, candidates[main], fonts.get(style) != fonts.get(main))
    }
    # Typesetting tags do not indicate a sign in a style that has them on most events.
    typeset_styles = {style for style in dialogue_styles if _compute_fraction(styles[style], _is_typeset) > 0.8}
    return [
        event.cue
        for event in events
        if event.style in dialogue_styles and (event.style in typeset_styles or not _is_typeset(event))
    ]


def _read_events(text: str, fonts: dict[str, str]) -> Iterator[_Event]:
    """Yield candidate dialogue events, and store each style's font in `fonts`. Invalid lines are skipped."""
    fields = _DEFAULT_EVENT_FIELDS
    has_valid_event = False
    for kind, record in _RECORD.findall(text):
        if kind.lower() == "format":
            names = record.lower().replace(" ", "").replace("actor", "name").split(",")
            fields = names if {"start", "end", "text"} <= set(names) else fields
        elif kind.lower() == "style":
            name, _, rest = record.partition(",")
            fonts[name.strip(" *")] = rest.partition(",")[0].strip()
        else:
            values = dict(zip(fields, record.split(",", len(fields) - 1), strict=False))
            start_ms, end_ms = parse_timestamp_ms(values.get("start", "")), parse_timestamp_ms(values.get("end", ""))
            if start_ms is None or end_ms is None or "text" not in values:
                continue
            has_valid_event = True
            tags = "".join(_OVERRIDE_BLOCK.findall(values["text"]))
            visible_text = _extract_visible_text(values["text"])
            is_non_speech = (
                _KARAOKE_TAG.search(tags)
                or _GENERATED_EFFECT.match(values.get("effect", "").strip())
                or values.get("name", "").strip().lower() in _NON_SPEECH_ACTORS
            )
            if visible_text and end_ms > start_ms and not is_non_speech:
                yield _Event(Cue(start_ms, end_ms, visible_text), values.get("style", "").strip(" *"), tags)
    if not has_valid_event:
        raise InvalidFileError("The ASS or SSA file has no Dialogue line with valid fields.")


def _extract_visible_text(text: str) -> str:
    if "{" in text:
        text = _OVERRIDE_BLOCK.sub("", _DRAWING.sub("}{", text) + "}").removesuffix("}")
    lines = text.replace("\\h", " ").replace("\\n", "\\N").split("\\N")
    return "\n".join(filter(None, map(str.strip, lines)))


def _compute_fraction(events: list[_Event], predicate: Callable[[_Event], object]) -> float:
    return sum(bool(predicate(event)) for event in events) / len(events)


def _is_positioned(event: _Event) -> bool:
    return bool(_POSITION_TAG.search(event.tags))


def _is_typeset(event: _Event) -> bool:
    """Dialogue can be repositioned to avoid a sign, but only signs also have rotation, clip or font tags."""
    return _is_positioned(event) and bool(_TYPESETTING_TAG.search(event.tags))


def _has_effect_tag(event: _Event) -> bool:
    return bool(_EFFECT_TAG.search(event.tags))


def _ends_sentence(event: _Event) -> bool:
    return bool(_SENTENCE_END.search(event.cue.text[-8:]))


def _is_sign_style(style: str, events: list[_Event]) -> bool:
    words = [word.lower() for word in _STYLE_NAME_TOKEN.findall(style)]
    # A style with many untagged events is dialogue, regardless of its name.
    is_main_dialogue = (
        len(events) > 150
        and _compute_fraction(events, lambda event: _is_positioned(event) or _has_effect_tag(event)) < 0.2
    )
    if not is_main_dialogue and "sub" not in words and any(_NON_SPEECH_STYLE_NAME.fullmatch(word) for word in words):
        return True
    if (
        not _THEME_SONG_STYLE_NAMES.isdisjoint(words)
        and (style.isupper() or len(_split_into_runs(events)) <= 2)
        and not is_main_dialogue
    ):
        return True
    if _compute_fraction(events, _is_typeset) < 0.5:
        return False
    # Broadcast captions position and size every event with a few distinct tag sets; each sign has its own.
    tag_sets = {re.sub(r"\\pos\([^()]*+\)", "", event.tags) for event in events}
    return len({event.cue.text for event in events}) < max(30, 5 * len(tag_sets))


def _is_non_dialogue_style(events: list[_Event], main: list[_Event], has_different_font: bool) -> bool:
    """Compare a style's `events` with the `main` style's, which thoughts, flashbacks and second speakers resemble."""
    if _compute_fraction(events, _is_positioned) > 0.5 > _compute_fraction(main, _is_positioned):
        return True
    runs = _split_into_runs(events)
    if len(runs) > 4 or sum(run[-1].cue.end_ms - run[0].cue.start_ms for run in runs) > _MAX_SONG_DURATION_MS:
        return False
    if len(events) > len(main) / 2:
        return False
    song_features = [
        has_different_font,
        _compute_fraction(events, _has_effect_tag) > 0.5 > _compute_fraction(main, _has_effect_tag),
        _compute_fraction(events, _ends_sentence) < _compute_fraction(main, _ends_sentence) / 2,
        _compute_reading_speed(events) < 0.65 * _compute_reading_speed(main),
    ]
    return sum(song_features) >= 2


def _split_into_runs(events: list[_Event]) -> list[list[_Event]]:
    runs: list[list[_Event]] = []
    for event in sorted(events):
        if not runs or event.cue.start_ms - runs[-1][-1].cue.end_ms > _MAX_RUN_GAP_MS:
            runs.append([])
        runs[-1].append(event)
    return runs


def _compute_reading_speed(events: list[_Event]) -> float:
    """Return the median characters per millisecond, which is lower for lyrics than for speech."""
    return median(len(cue.text) / (cue.end_ms - cue.start_ms) for cue, _, _ in events)


FORMAT = FileFormat("SubStation Alpha", (".ass", ".ssa"), create_pattern_detector(_SIGNATURE), read_substation)
