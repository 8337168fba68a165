"""Detection of sign-in and quota notices, which sites serve as valid subtitles so that media players show them."""

import re
import unicodedata
from collections import Counter

from corpuskit.errors import InvalidFileError
lazy from corpuskit.subtitles.read import read_cues

_MAX_NOTICE_CUES = 5
_MAX_NOTICE_BYTES = 4096
_MIN_STATIC_MS = 600_000  # a notice is timed to stay on screen; a spoken line is not
_MIN_SINGLE_TEXT_STATIC_MS = 60_000
_SIGN_IN_TERM = re.compile(
    r"\b(?:(?:log|sign)(?:ged|ed)?[ -]?(?:in|up|on)\b|captcha|đăng (?:nhập|ký)|anmelden|einloggen|inloggen|connectez"
    r"|se connecter|inici\w+ (?:la )?sesi[oó]n|inici\w+ (?:a )?sessão|reg[ií]str[ae](?:te|se|-se|ti)\b|accedi|zaloguj"
    r"|přihlas|giriş yap|войдите|авториз|зарегистр|увійдіть|συνδεθ)"
    r"|登[录錄入陆]|注册|註冊|ログイン|로그인|เข้าสู่ระบบ|تسجيل الدخول|سجل الدخول|लॉग ?इन",
    re.IGNORECASE,
)
_ACCOUNT_TERM = re.compile(
    r"\b(?:account|limit|l[ií]mite|member|miembro|membre|mitglied|quota|cuota|vip|premium|regist|subscri|konto|compte"
    r"|cuenta|akun|masuk|tài khoản|thành viên|giới hạn|лимит|аккаунт)|会[员員]|會員|上限|회원|عضو",
    re.IGNORECASE,
)
_SERVICE_TERM = re.compile(
    r"download|subt[ií]t|https?://|www\.|\w\.(?:com|org|net)\b|phụ đề|\btải\b|untertitel|herunterlad|sous-titre"
    r"|télécharg|descarg|legenda|baixar|sottotitol|scaric|ondertitel|napis|pobier|pobra|titulk|altyaz|unduh|субтитр"
    r"|скач|字幕|下[载載]|ダウンロード|자막|다운로드|ดาวน์โหลด|تحميل|تنزيل",
    re.IGNORECASE,
)


def read_short_texts(content: bytes, name: str) -> Counter[str]:
    """Return each distinct text's display time in ms, or nothing if the subtitle is too long to be a notice."""
    durations_ms = Counter[str]()
    if len(content) <= _MAX_NOTICE_BYTES and content.count(b"-->") <= _MAX_NOTICE_CUES:
        cues = read_cues(content, name)
        for cue in cues if len(cues) <= _MAX_NOTICE_CUES else ():
            durations_ms[unicodedata.normalize("NFC", " ".join(cue.text.split()))] += cue.end_ms - cue.start_ms
    return durations_ms


def reject_service_notice(content: bytes, name: str) -> None:
    """Raise InvalidFileError if the subtitle file `content` is a notice, by its timing or by its wording.

    A file with a single text needs less evidence, but not none: a short clip's subtitle has one cue too.
    """
    if not (durations_ms := read_short_texts(content, name)):
        return
    text, is_single_text = " ".join(durations_ms), len(durations_ms) == 1
    is_static = max(durations_ms.values()) >= (_MIN_SINGLE_TEXT_STATIC_MS if is_single_text else _MIN_STATIC_MS)
    if _SERVICE_TERM.search(text):
        has_notice_terms = _SIGN_IN_TERM.search(text) or _ACCOUNT_TERM.search(text)
    else:
        has_notice_terms = _SIGN_IN_TERM.search(text) if is_single_text else None
    if is_static or has_notice_terms:
        raise InvalidFileError(describe_notice(text))


def describe_notice(text: str) -> str:
    return f'the file holds a notice instead of dialogue: "{text[:120]}"'
