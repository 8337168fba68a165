"""Detection and masking of email addresses, phone, payment card and bank account numbers, and keys in sentence pairs.

One polars regex selects the few candidate rows, and Python patterns with validation then find the spans in those.
"""

import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Literal, NamedTuple

import polars as pl
lazy import phonenumbers

from corpuskit.corpus.secret_keys import SECRET_KEY_PATTERN

type PrivateDataKind = Literal["email", "phone", "card", "account", "key"]

_OBFUSCATED_AT = r"[\[({](?:at|AT)[\])}]"
_KEY_LABEL = (
    r"(?i:(?:api|access|account|private)[ _-]?key|secret(?:[ _-]?access)?(?:[ _-]?key)?|token|passw(?:or)?d)"
    r"(?:[\"']? ?[:=]| is )|Bearer"
)
_CANDIDATE = rf"[@＠]|{_OBFUSCATED_AT}|\d(?:[\s\p{{Pd}}−()（）./．]{{0,3}}\d){{6}}|{_KEY_LABEL}|{SECRET_KEY_PATTERN}"

# Letters of scripts that separate words with spaces. In Chinese or Thai, an address may touch the surrounding text.
_LETTERS = r"A-Za-z0-9À-ÖØ-öø-ɏЀ-ӿḀ-ỿ"
# Tokenizers insert spaces around the dot, which is accepted only before the commonest top-level domains.
_DOT = r"(?:\.| ?[\[({](?:dot|DOT|\.)[\])}] ?| ?\. (?=(?:com|net|org|edu|gov)\b))"
_DOMAIN = rf"(?:[{_LETTERS}-]{{1,63}}{_DOT}){{1,8}}"
_EMAIL = re.compile(
    rf"(?:(?<![{_LETTERS}])[{_LETTERS}][{_LETTERS}._%+-]{{0,63}}|[\u4e00-\u9fff]{{1,4}}(?=@))"
    rf"(?:@| @ | ?{_OBFUSCATED_AT} ?){_DOMAIN}"
    r"(?!(?:png|jpe?g|gif|svg|webp|js|css)\b)(?:[a-z]{2,24}|[A-Z]{2,24}|Com|Org|Net|Edu|рф)"  # not logo@2x.png
)
_KEY = re.compile(
    rf"(?<![A-Za-z0-9])({SECRET_KEY_PATTERN})"
    r"|://([^\s/:@]+:[^\s/@]+)@"
    rf"|(?:{_KEY_LABEL}) ?[\"']?((?=[!-~]*?\d)(?=[!-~]*?[A-Za-z])[A-Za-z0-9_+/=!@#$%*.-]{{7,}}[A-Za-z0-9=!])"
)
_CARD = re.compile(
    r"(?<![\dA-Za-z+])(?<!\d[.,-])"
    r"(?:\d{14,19}|\d{4}([ .-])\d{4}\1\d{4}\1\d{4}|\d{4}([ -])\d{6}\2\d{4,5})(?!\d|[.,-]\d)"
)
# Prefixes and lengths of Visa, Mastercard, Mir, American Express, Diners Club, JCB, Discover and UnionPay.
_CARD_ISSUER = re.compile(r"4\d{15}(?:\d{3})?|(?:5[0-8]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}|35\d{14}|6\d{15,18}")
# The lookahead also finds an IBAN that starts inside a longer match. Its last groups can be the following words.
_IBAN = re.compile(
    r"(?<![A-Za-z0-9])(?=([A-Za-z]{2}\d\d(?:[A-Za-z0-9]{11,30}|([ .-])[A-Za-z0-9]{4}(?:\2[A-Za-z0-9]{1,4}){2,7}))"
    r"(?![A-Za-z0-9]))"
)
_MIN_IBAN_LENGTH, _MIN_IBAN_DIGITS = 15, 9
_LABELED_ACCOUNT = re.compile(
    r"(?:\b(?:bank account|(?:account|acct|a/c)\.? (?:number|no|#)|số tài khoản|(?-i:STK)|konto-?(?:nummer|nr)"
    r"|numéro de compte|número de (?:cuenta|conta)|numero di conto|rekeningnummer|номер сч[её]та)"
    r"|口座番号|[账帐帳][号號]|계좌 ?번호)"
    r"[^\d!?]{0,20}?(?<![$€£¥₫₹])(\d(?:[ -]?\d){6,25})(?![\d,.]?\d)",
    re.IGNORECASE,
)
_DIGIT_SEQUENCE = re.compile(r"(?<![\d+])(?:\(?\+ ?|\()?\d+(?:(?: ?[-./] ?| ?\)[ -]?|[ -]?\(| )\d+)*")
_TRAILING_NUMBER = re.compile(r" \d\d?(?:[-/.]\d\d?)?$")  # the next word, as in "0800 555 111 24/7"
_PHONE_CUE = re.compile(
    r"(?:\b(?:tel|tél|tlf|(?:tele|cell)?phone|t[eé]l[eé](?:f|ph)on\w*|telefoon\w*|(?:tele)?fax|faks|mobile?|cell|hotline"
    r"|helpline|whatsapp|zalo|call|dial|sms|rufnummer|handy|appelez|điện thoại|s?đt|gọi|simu|liên hệ|contact"
    r"|(?:my|his|her|our) number|(?:reach|text|ring) (?:me|us)|ll[aá]m[ae](?:me|nos)?|chiama(?:mi|re)?|ligue|anrufen"
    r"|тел|телефон\w*|هاتف|फ़?ोन)\b"
    r"|電話|电话|手机|手機|携帯|传真|전화|โทร|[☎📞])[^\d!?]{0,25}$",
    re.IGNORECASE,
)
_IDENTIFIER_CUE = re.compile(
    r"\b(?:isbn(?:-1[03])?|issn|ean|upc|gtin|iban|doi|sku|vat|ref|art|item|part|order|serial|model|code|id|no|nr)\b\W{0,4}$"
    r"|[A-Za-z_=#/-]$",
    re.IGNORECASE,
)
_CURRENCY_BEFORE = re.compile(r"(?:[$€£¥₫₹]|\b(?:USD|EUR|GBP|VND)) ?$")
_UNIT_AFTER = re.compile(
    r" ?(?:[$€£¥₫₹%円元]|(?:USD|EUR|GBP|VND|(?i:dollars?|euros?|đồng|people|times|units|users))\b)|[,:]\d"
)
_DATE = re.compile(
    r"(?<![\d.-])(?:(?:19|20)\d\d([-./ ])(?:0?[1-9]|1[0-2])\1[0-3]?\d"
    r"|[0-3]?\d( ?[-./] ?| )[0-3]?\d\2(?:19|20)\d\d|[0-3]\d([./])[01]\d\3\d\d(?= |-|$))(?![./]?\d)"
)
_ORDINARY_NUMBER = re.compile(
    r"\+? ?[1-9]\d{0,2}(?:[ .]000){2,}|\+? ?\d+\.\d+"  # a round amount, or a decimal fraction
    r"|\(?(?:1[5-9]|20)\d\d(?:\W+(?:1[5-9]|20)\d\d)+"  # years
    r"|(?:[01]\d|2[0-4])\.?[0-5]\d ?- ?(?:[01]\d|2[0-4])\.?[0-5]\d"  # opening hours
    r"|(?:(?:[01]\d|2[0-4])\.[0-5]\d ?){2,}|[1-9]\d{0,2}0{5,}"  # a timetable, or a round amount without separators
)
_THOUSANDS = re.compile(r"\+? ?[1-9]\d{0,2}(?:[ .]\d{3})+")
# Formats that are phone numbers without a cue: North American, an area code in parentheses, or a trunk prefix 0.
_NATIONAL_FORMAT = re.compile(
    r"(?:1[ .-])?[2-9]\d\d([.-])\d{3}\1\d{4}|1 [2-9]\d\d \d{3} \d{4}"
    r"|(?:[18][ -]?)?\((?:0\d{1,4}|\d{2,3})\)[ -]?\d{3,5}(?:[ .-]?\d\d){2}"
    r"|\(?0[1-9]\d{0,9}(?:\D{1,3}\d{2,8})*"
)
_CHINESE_MOBILE = re.compile(r"1[3-9]\d[ -]?\d{4}[ -]?\d{4}")
_HAN = re.compile(r"[\u4e00-\u9fff]")
_MIN_PHONE_DIGITS, _MAX_PHONE_DIGITS = 7, 15  # a local number; the limit of E.164
_CUE_WINDOW = 40  # characters


class _Span(NamedTuple):
    start: int
    end: int
    kind: PrivateDataKind


class PrivateRow(NamedTuple):
    row_index: int
    kinds: frozenset[PrivateDataKind]
    masked_texts: tuple[str, ...]  # each span is replaced by its kind, as in [EMAIL]


def find_private_rows(sides: pl.DataFrame) -> list[PrivateRow]:
    """Find the rows of `sides`, which has a string column per language, with private data on any side."""
    is_candidate = sides.select(pl.any_horizontal(pl.all().str.contains(_CANDIDATE))).to_series()
    rows = []
    for index, texts in zip(is_candidate.arg_true(), sides.filter(is_candidate).fill_null("").iter_rows(), strict=True):
        spans = _find_pair_spans([text.translate(_build_ascii_table()) for text in texts])
        if kinds := frozenset(span.kind for side_spans in spans for span in side_spans):
            rows.append(PrivateRow(index, kinds, tuple(map(_mask_spans, texts, spans, strict=True))))
    return rows


@cache
def _build_ascii_table() -> dict[int, str]:
    """Map the digits of all scripts, full-width forms, dashes and spaces to ASCII. Offsets are preserved."""
    table = {code: str(unicodedata.decimal(chr(code))) for code in range(sys.maxunicode >> 3) if chr(code).isdecimal()}
    table |= {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
    return table | dict.fromkeys(map(ord, "‐‑‒–−"), "-") | dict.fromkeys(map(ord, "\xa0\u2009\u202f\u3000"), " ")


def _find_pair_spans(texts: list[str]) -> list[list[_Span]]:
    """A phone or account number found on one side is also one on the other, where it may lack a cue or a prefix."""
    spans = [list(_find_spans(text)) for text in texts]
    local_numbers = {
        _extract_digits(text[span.start : span.end])[-_MIN_PHONE_DIGITS:]: span.kind
        for text, side_spans in zip(texts, spans, strict=True)
        for span in side_spans
        if span.kind in ("phone", "account")
    }
    for text, side_spans in zip(texts, spans, strict=True) if local_numbers else ():
        for match in _DIGIT_SEQUENCE.finditer(_blank_spans(text, side_spans)):
            digits = _extract_digits(match[0])
            kinds = (local_numbers.get(digits[start : start + _MIN_PHONE_DIGITS]) for start in range(len(digits)))
            if kind := next(filter(None, kinds), None):
                side_spans.append(_Span(*match.span(), kind))
    return spans


def _find_spans(text: str) -> Iterator[_Span]:
    """Yield disjoint spans. Each is blanked once found, so that a key's digits are not also a phone number."""
    detectors: list[tuple[PrivateDataKind, Callable[[str], Iterable[tuple[int, int]]]]] = [
        ("key", _find_keys),
        ("email", _find_emails),
        ("account", _find_ibans),
        ("card", _find_cards),
        ("account", _find_labeled_accounts),
        ("phone", _find_phone_numbers),
    ]
    for kind, detect in detectors:
        if spans := [_Span(start, end, kind) for start, end in detect(text)]:
            yield from spans
            text = _blank_spans(text, spans)


def _find_keys(text: str) -> Iterator[tuple[int, int]]:
    return (match.span(match.lastindex or 0) for match in _KEY.finditer(text))


def _find_emails(text: str) -> Iterator[tuple[int, int]]:
    return (match.span() for match in _EMAIL.finditer(text))


def _find_labeled_accounts(text: str) -> Iterator[tuple[int, int]]:
    for match in _LABELED_ACCOUNT.finditer(text):
        is_ordinary = _DATE.fullmatch(match[1]) or _ORDINARY_NUMBER.fullmatch(match[1])
        if not (is_ordinary or _UNIT_AFTER.match(text, match.end())):
            yield match.span(1)


def _find_ibans(text: str) -> Iterator[tuple[int, int]]:
    end = 0
    for match in _IBAN.finditer(text):
        groups = match[1].split(match[2] or " ")
        while groups and not _is_iban("".join(groups)):
            groups.pop()
        if groups and match.start() >= end:
            end = match.start() + len(" ".join(groups))
            yield match.start(), end


def _is_iban(characters: str) -> bool:
    """Check the length and the mod 97 checksum of ISO 13616."""
    if len(characters) < _MIN_IBAN_LENGTH or len(_extract_digits(characters)) < _MIN_IBAN_DIGITS:
        return False
    return int("".join(str(int(character, 36)) for character in characters[4:] + characters[:4])) % 97 == 1


def _find_cards(text: str) -> Iterator[tuple[int, int]]:
    for match in _CARD.finditer(text):
        digits = _extract_digits(match[0])
        if _CARD_ISSUER.fullmatch(digits) and _has_luhn_checksum(digits):
            yield match.span()


def _has_luhn_checksum(digits: str) -> bool:
    return sum(sum(divmod(int(digit) << index % 2, 10)) for index, digit in enumerate(reversed(digits))) % 10 == 0


def _find_phone_numbers(text: str) -> Iterator[tuple[int, int]]:
    text = _DATE.sub(lambda match: "\0" * len(match[0]), text)
    for sequence in _DIGIT_SEQUENCE.finditer(text):
        before = text[max(sequence.start() - _CUE_WINDOW, 0) : sequence.start()]
        if _CURRENCY_BEFORE.search(before):
            continue
        has_cue = bool(_PHONE_CUE.search(before))
        is_identifier = not has_cue and bool(_IDENTIFIER_CUE.search(before))
        for start, end in _split_sequence(sequence):
            trailer = _TRAILING_NUMBER.search(text, start, end)
            stops = (end, trailer.start()) if trailer else (end,)
            for stop in reversed(stops) if trailer and trailer[0] == " 24/7" else stops:
                if not _UNIT_AFTER.match(text, stop) and _is_phone_number(
                    text[start:stop], text, has_cue, is_identifier
                ):
                    yield start, stop
                    break


def _split_sequence(sequence: re.Match[str]) -> list[tuple[int, int]]:
    """Split a sequence that is too long for one number at its slashes, spaced dashes, or else before trunk prefixes."""
    if len(_extract_digits(sequence[0])) > _MAX_PHONE_DIGITS:
        for separator in (r" ?/ ?| - ", r" (?=\(?0\d)|(?<=-\d{4}) "):
            offsets = [offset for match in re.finditer(separator, sequence[0]) for offset in match.span()]
            if offsets:
                bounds = [sequence.start() + offset for offset in (0, *offsets, len(sequence[0]))]
                return list(zip(bounds[::2], bounds[1::2], strict=True))
    return [sequence.span()]


def _is_phone_number(number: str, text: str, has_cue: bool, is_identifier: bool) -> bool:
    """`has_cue`: a word such as "tel" precedes `number`. `is_identifier`: one such as "ISBN" does, or a letter."""
    digits = _extract_digits(number.replace("(0)", ""))
    if not _MIN_PHONE_DIGITS <= len(digits) <= _MAX_PHONE_DIGITS + 2 or _ORDINARY_NUMBER.fullmatch(number):
        return False
    is_grouped_by_thousands = bool(_THOUSANDS.fullmatch(number))
    if has_cue:
        return not is_grouped_by_thousands or len(digits) >= 9
    if "+" in number:
        return _is_international_number(digits, is_strict=is_grouped_by_thousands)
    if is_identifier:
        return False
    if digits.startswith("00"):
        return _is_international_number(digits[2:], is_strict=True)
    if _CHINESE_MOBILE.fullmatch(number):
        return bool(_HAN.search(text))
    return 9 <= len(digits) <= 12 and bool(_NATIONAL_FORMAT.fullmatch(number))


def _is_international_number(digits: str, is_strict: bool) -> bool:
    """Check the country code and the length, and if `is_strict` also the country's numbering plan."""
    try:
        number = phonenumbers.parse(f"+{digits}")
    except phonenumbers.NumberParseException:
        return False
    return (
        phonenumbers.is_valid_number(number)
        if is_strict
        else phonenumbers.is_possible_number(number) or len(digits) > 10
    )


def _extract_digits(text: str) -> str:
    return "".join(filter(str.isdecimal, text))


def _blank_spans(text: str, spans: list[_Span]) -> str:
    return _replace_spans(text, spans, lambda span: "\0" * (span.end - span.start))


def _mask_spans(text: str, spans: list[_Span]) -> str:
    return _replace_spans(text, spans, lambda span: f"[{span.kind.upper()}]")


def _replace_spans(text: str, spans: list[_Span], get_replacement: Callable[[_Span], str]) -> str:
    parts, offset = [], 0
    for span in sorted(spans):
        parts += [text[offset : span.start], get_replacement(span)]
        offset = span.end
    return "".join([*parts, text[offset:]])
