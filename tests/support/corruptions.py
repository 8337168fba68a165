"""Functions that corrupt correct text in the ways that `corpuskit.text` repairs."""

import re
import unicodedata

TONES = "\u0301\u0300\u0309\u0303\u0323"
CIRCUMFLEX, BREVE, HORN = "\u0302", "\u0306", "\u031b"
# For each vowel, the TCVN3 bytes of its five tones in the order of TONES.
TCVN3_TONED = {
    "a": "b8b5b6b7b9", "ă": "bebbbcbdc6", "â": "cac7c8c9cb", "e": "d0cccecfd1", "ê": "d5d2d3d4d6", "i": "ddd7d8dcde",
    "o": "e3dfe1e2e4", "ô": "e8e5e6e7e9", "ơ": "edeaebecee", "u": "f3eff1f2f4", "ư": "f8f5f6f7f9", "y": "fdfafbfcfe",
}  # fmt: skip
TCVN3_BYTES = dict(zip("ĂÂÊÔƠƯĐăâêôơưđ", range(0xA1, 0xAF), strict=True)) | {
    unicodedata.normalize("NFC", vowel + tone): value
    for vowel, values in TCVN3_TONED.items()
    for tone, value in zip(TONES, bytes.fromhex(values), strict=True)
}
VNI_MARKS = {"": ("", *"ùøûõï"), CIRCUMFLEX: "âáàåãä", BREVE: "êéèúüë"}
VNI_SINGLE_CHARACTERS = dict(zip("đíìỉĩịỵ", "ñíìæóòî", strict=True))
VIQR_MARKS = str.maketrans(TONES + CIRCUMFLEX + BREVE + HORN, "'`?~.^(+")
VIETNAMESE_LETTER = re.compile("[À-ÃÈ-ÊÌÍÒ-ÕÙÚÝà-ãè-êìíò-õùúýĂăĐđĨĩŨũƠơƯư\u1ea0-\u1ef9]")


def decompose_letter(letter):
    """Return the base letter, its modifier and its tone mark. The last two can be empty."""
    base, *marks = unicodedata.normalize("NFD", letter)
    return base, "".join(mark for mark in marks if mark not in TONES), "".join(mark for mark in marks if mark in TONES)


def encode_vni(text):
    def encode_letter(match):
        letter = match[0].lower()
        base, modifier, tone = decompose_letter(letter)
        if modifier == HORN:
            base, modifier = {"o": "ô", "u": "ö"}[base], ""
        code = VNI_SINGLE_CHARACTERS.get(letter) or base + VNI_MARKS[modifier][TONES.index(tone) + 1 if tone else 0]
        return code.upper() if match[0].isupper() else code

    return VIETNAMESE_LETTER.sub(encode_letter, text).encode("cp1252", "ignore")


def encode_tcvn3(text):
    """A capital with a tone mark gets the code of its lowercase letter."""
    encoded = VIETNAMESE_LETTER.sub(lambda match: chr(TCVN3_BYTES.get(match[0]) or TCVN3_BYTES[match[0].lower()]), text)
    return encoded.encode("cp1252", "ignore")


def encode_viqr(text):
    encoded = VIETNAMESE_LETTER.sub(lambda match: "".join(decompose_letter(match[0])).translate(VIQR_MARKS), text)
    return encoded.replace("đ", "dd").replace("Đ", "DD").encode()


def swap_l_and_i(text):
    return text.translate(str.maketrans("lI", "Il"))


def move_punctuation_first(text):
    return re.sub(r"(?m)^(.*?)([.,!?؟،]+)$", r"\2\1", text)


def replace_non_ascii(text, code_page="ascii"):
    return text.encode(code_page, "replace").decode(code_page)
