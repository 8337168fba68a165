import pytest

from corpuskit.text.language_codes import find_language_code


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Vietnamese", "vi"),
        ("pt-BR", "pt_BR"),
        ("es-419", "es_419"),
        ("sr-Latn", "sr"),
        ("srp_Cyrl", "sr"),
        ("sr-Latn-RS", "sr_RS"),
        ("zh-Hans-CN", "zh_CN"),
        ("zh-Hant-HK", "zh_TW"),
        ("cmn_Hant", "zh_TW"),
        ("tha_Thai", "th"),
        ("pes_Arab", "fa"),
        ("en-thai", None),
        ("it-came", None),
        ("xx-Latn", None),
    ],
)
def test_language_names_are_normalized(name, expected):
    assert find_language_code(name) == expected
