"""Detect subtitler credits, advertisements and translator notes."""

import re
from itertools import chain

import polars as pl

from corpuskit.subtitles.cues import Cue

# The patterns run in polars on lowercase text. They match spaces, since its DFA has no Unicode word boundary.
_ROLE = (
    "subtitles?|subtitling|subtitled|subs?|subbed|captions?|captioning|captioned|closed|translat(?:ions?|ed|ors?)|trans"
    "|transcri(?:pt|ption|bed|ber)|(?:re-?)?sync(?:ed|hed|hroni[sz]ed|hro|hroni[sz]ation)?|correct(?:ed|ions?)|ripped"
    "|rip|encoded?|encoder|edit(?:ed|or|ing)?|tim(?:ing|ed|er)|typeset(?:ting|ter)?|qc|review(?:ed|er)|uploade[dr]"
    "|proofread(?:er|ing)?|improved|fixed|provided|created|original|english|vietnamese|sdh|ocr"
)
_SUBTITLING_ROLE = (
    "subtitl(?:es?|ing|ed)|subs|subbed|caption(?:s|ing|ed)|translat(?:ions?|ed|ors?)|transcri(?:pt|ption|bed|ber)"
    "|(?:re-?)?sync(?:ed|hed|hroni[sz]ed|hro|hroni[sz]ation)?|corrections|ripped|encode[dr]|typeset(?:ting|ter)?|qc"
    "|reviewer|uploade[dr]|proofread(?:er|ing)?"
)
_CONJUNCTION = "(?: ?[,&/+] ?| and | )"
_NON_ENGLISH_ROLE = (
    "phụ đề(?: (?:tiếng )?(?:việt|anh)(?: ngữ)?)?|(?:người|nhóm|biên|phiên|bản) dịch|dịch(?: thuật| phụ đề| phim)?"
    "|chuyển ngữ|biên tập|hiệu đính|chỉnh (?:sửa|time|giờ)|việt ?sub|viet ?sub|làm sub|người (?:duyệt|soát)"
    "|subt[ií]tulos|subtitulado|traducci[oó]n(?: de (?:los )?subtítulos)?|traducido|traductora?|revisora?"
    "|sincroniza(?:do|ción|ção)|corregido|correcci[oó]n(?:es)?|legendas?|legendado|tradução|traduzido|tradutora?"
    "|revisão|sincronia|sous-titr(?:es|age|é)|traduction|traduit|traduct(?:eur|rice)|relect(?:ure|eur)"
    "|untertitel(?:ung)?|übersetz(?:ung|t|er)|sottotitoli|traduzione|tradotto|traduttore|revisione"
    "|ondertitel(?:s|ing|d)|vertaling|vertaald|napisy|tłumaczenie|korekta|çeviri|çevirmen|altyazı"
    "|diterjemahkan|penerjemah|terjemahan|alih bahasa|субтитры|перевод(?:чик)?|редактор|перевёл|ترجمة|แปล|บรรยายไทย"
    "|(?:中文|日文|英文)?(?:字幕|翻译|翻譯|翻訳|校对|校對|时间轴|時間軸|压制|壓制|后期|後期|听译|监制){1,3}|자막|번역"
)
_NON_ENGLISH_CONJUNCTION = "(?: ?[,&/+] ?| (?:và|y|e|et|und|en|i|и) )"
_NON_ENGLISH_BY = (
    "(?:được )?(?:(?:dịch|thực hiện|làm|tạo|cung cấp|realizados|réalisés) )?(?:bởi|by|por|par|von|door|oleh)"
)
_LINE_START = r"(?m:^)[^\pL\pN\n]*"
# A role followed by "by" or a colon. It is a credit if a name follows.
_BYLINE = (
    rf"{_LINE_START}(?:(?:(?:{_ROLE}){_CONJUNCTION})*(?:{_SUBTITLING_ROLE})(?:{_CONJUNCTION}(?:{_ROLE}))*"
    r"(?: by[ :\n]| ?:)"
    rf"|(?:{_NON_ENGLISH_ROLE})(?:{_NON_ENGLISH_CONJUNCTION}(?:{_NON_ENGLISH_ROLE}|{_ROLE}))*"
    rf"(?: {_NON_ENGLISH_BY}[ :\n]| ?[:：]))"
)
_ADVERTISEMENT = (
    r"opensubtitles|addic7ed|subscene|podnapisi|yify|yts\.(?:mx|am|ag|lt)|tvsubtitles|subdivx|subtitulamos|osdb\.link"
    r"|amara\.org|phudeviet|subviet|phimmoi|hdvietnam|viet ?sub by|字幕组|字幕組|仅供(?:学习|交流)|僅供(?:學習|交流)"
    r"|advertise your product|become (?:a )?vip member|rate this subtitle|choose the best subtitles"
    r"|(?:subtitles?|subs) downloaded from|downloaded from\s+(?:www\.|http)|captioning (?:made possible|sponsored)"
    r"|watch any video online|watch movies online for free|chúc (?:các |mọi )?(?:bạn|người) xem phim vui"
    r"|(?:phụ đề|bản dịch) (?:được )?(?:dịch|thực hiện) (?:bởi|từ)"
    r"|bản dịch (?:thuộc|của nhóm)|quảng cáo sản phẩm hoặc thương hiệu|anuncie su producto|im auftrag des (?:zdf|wdr)"
    r"|sous-titrage st|sottotitoli (?:a cura|e revisione)"
)
_URL_OR_EMAIL = r"(?:https?://|www\.)\S+|\S+@\S+\.[a-z]+|[a-z0-9.-]+\.(?:com|org|net|info|vn|tv)(?:/\S*)?"
_URL_ONLY_CUE = rf"\A[^\pL\pN]*(?:(?:{_URL_OR_EMAIL})[^\pL\pN]*)+\z"
_NAME_AFTER_BY = re.compile(r"(?i:[:：]|\b(?:by|bởi|por|par|von|door|oleh)\b)[\s:]*+(.*)")
_CREDITS_WINDOW_MS = 120_000  # most credits start this close to the first or the final cue
_MAX_SENTENCE_GAP_MS = 1500

TRANSLATOR_NOTE = re.compile(
    r"(?im)(?:^|(?<=[.!?] ))\*?(?:t/n|tl ?note|tl/n|t\.n\.|translator(?:'s|’s)? note|editor's note|n\.? ?d\.? ?t\.?"
    r"|n\. del t\.|nota del traductor|anm\. d\. ü\.|прим\. пер\.|chú thích|ghi chú của người dịch|[译譯訳]?[注註])"
    r" ?[:：][\s\S]*"
    r"|[(\[](?:t/?n|tl ?note|nd|translator's note|chú thích|[译譯訳]?[注註]) ?[:：][^()\[\]]*+[)\]]"
)


def find_credits(cues: list[Cue], texts: pl.Series) -> set[int]:
    """Return the indexes of credits and advertisements in `cues`, sorted by time. `texts` is their text column."""
    lowercase_texts = texts.str.to_lowercase()
    # The lazy DFA of one combined pattern has many more states, and takes twice as long.
    advertisement_indexes, *candidate_indexes = (
        lowercase_texts.str.contains(pattern).arg_true().to_list()
        for pattern in (_ADVERTISEMENT, _BYLINE, _URL_ONLY_CUE)
    )
    return {*advertisement_indexes, *(index for index in chain(*candidate_indexes) if _is_credit(cues, index))}


def _is_credit(cues: list[Cue], index: int) -> bool:
    start_ms, _, text = cues[index]
    if index and start_ms - cues[index - 1].end_ms < _MAX_SENTENCE_GAP_MS:
        last_character = cues[index - 1].text[-1:]
        if (last_character.islower() or last_character in (",", ":")) and text[0].islower():
            return False  # "the point is / translated by two units", "go to / example.org"
    is_in_credits_window = min(start_ms - cues[0].start_ms, cues[-1].start_ms - start_ms) < _CREDITS_WINDOW_MS
    byline = _NAME_AFTER_BY.search(text)
    if byline is None:  # a URL, which is speech if it is punctuated as a sentence
        return not text.endswith((".", ",", "?", "!")) and (is_in_credits_window or "www." in text.lower())
    name = byline[1]
    # "Translation: he is not coming." is a sentence; a credit ends in names.
    words = name.split()
    is_sentence = name.endswith((".", "?", "!", ",")) and sum(word.islower() for word in words) > len(words) / 2
    return not is_sentence and (is_in_credits_window or len(words) <= 4 or not name.islower())
