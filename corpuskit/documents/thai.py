"""Sentence segmentation of Thai and Lao, in which a space separates both sentences and clauses."""

import re

_MAX_SENTENCE_LENGTH = 200  # characters; longer text is split at its most probable space
_MIN_SENTENCE_LENGTH = 40
_MAX_SCORED_RUN_LENGTH = 30
_CUE_SCORE = 30  # in characters of run length

_LETTER = "[\u0e01-\u0e45\u0e47-\u0e4e\u0e81-\u0ec4\u0ec8-\u0ecd]"
_SPACE = re.compile(rf"(?:(?<={_LETTER})|(?<={_LETTER}[\"”)])) (?=[\"“]?(?:{_LETTER}|[A-Z]))|(?<=[\"”]) (?=[\"“])")
# Pronouns and discourse connectives.
_SENTENCE_START = re.compile(
    '["“]|เขา|เธอ|ผม|ฉัน|ดิฉัน|เรา|พวกเขา|พวกเรา|คุณ|มัน|นี่|นั่น|นาย|อย่างไรก็|นอกจากนี้|ดังนั้น|ทั้งนี้|ขณะนี้|ตอนนี้|ต่อมา'
    "|ในขณะเดียวกัน|ขณะเดียวกัน|ก่อนหน้านี้|หลังจากนั้น|จากนั้น|ปัจจุบัน|การ"
)
# Conjunctions, relative pronouns, prepositions, auxiliaries and reporting verbs.
_CONTINUATION_START = re.compile(
    "และ|หรือ|ซึ่ง|ที่|ว่า|เพื่อ|โดย|เพราะ|เนื่องจาก|ของ|กับ|จาก(?!นั้น)|ใน|ด้วย|รวม|พร้อม|เช่น|ได้|จะ|ก็|จึง|คือ|เป็น|ยัง|กำลัง"
    "|ถูก|ให้|ทำให้|แล้ว|กล่าว|บอก|ระบุ|เมื่อวัน|หลังจาก(?!นั้น)"
)
_CONTINUATION_END = re.compile("(?:ว่า|และ|หรือ|ของ|คือ|เช่น|ได้แก่|กับ|โดย|จาก|ใน|ที่|อย่างไรก็ตาม|นอกจากนี้|ดังนั้น|ทั้งนี้)$")
# Final particles and adverbs.
_SENTENCE_END = re.compile('(?:ครับ|ค่ะ|คะ|นะ|เลย|แล้ว|ด้วย|กล่าว|ได้|นี้|นั้น|ไหม|ขึ้น|ไป|กัน|["”])$')


def split_thai_sentences(text: str) -> list[str]:
    """Split `text` until no part exceeds _MAX_SENTENCE_LENGTH or has a usable space. Other scripts are unchanged."""
    sentences = []
    start = 0
    while len(text) - start > _MAX_SENTENCE_LENGTH and re.search(_LETTER, text[start : start + _MAX_SENTENCE_LENGTH]):
        matches = _SPACE.finditer(text, start + _MIN_SENTENCE_LENGTH, len(text) - _MIN_SENTENCE_LENGTH)
        best_offset, best_score = None, 0
        for offset in (match.start() for match in matches):
            if best_offset and offset > start + _MAX_SENTENCE_LENGTH:
                break
            if (score := _score_space(text, offset)) > best_score:
                best_offset, best_score = offset, score
        if best_offset is None:
            break
        sentences.append(text[start:best_offset])
        start = best_offset + 1
    return [*sentences, text[start:]]


def _score_space(text: str, offset: int) -> int:
    """Long runs without spaces are clauses, while short ones are names, numbers and list items."""
    before = text[max(offset - _MAX_SCORED_RUN_LENGTH, 0) : offset].rpartition(" ")[2]
    after = text[offset + 1 : offset + 1 + _MAX_SCORED_RUN_LENGTH].partition(" ")[0]
    if _CONTINUATION_START.match(after) or _CONTINUATION_END.search(before):
        return 0
    cue_count = bool(_SENTENCE_START.match(after)) + bool(_SENTENCE_END.search(before))
    return len(before) + len(after) // 2 + _CUE_SCORE * cue_count - _MAX_SCORED_RUN_LENGTH
