"""The repairs, through the `clean` command."""

import pytest
from support.builders import format_srt, make_film, write_file
from support.corruptions import encode_tcvn3, encode_viqr, encode_vni, swap_l_and_i


@pytest.mark.parametrize("encode", [encode_vni, encode_tcvn3, encode_viqr])
def test_legacy_vietnamese_subtitles_pair_with_ocr_english(clean, tmp_path, encode):
    film = make_film(seed=0, sentences=30)
    write_file(tmp_path / "film.en.srt", swap_l_and_i(format_srt(film.en)))
    write_file(tmp_path / "film.srt", encode(format_srt(film.vi)))
    corpus = clean(tmp_path)
    assert {*corpus.pairs, *corpus.reasons} == set(film.pairs)
    assert "encoding" not in corpus.reasons.values()
