"""Subtitles and documents in `train`, `dev` and `test` directories."""

from support.builders import make_film


def test_subtitles_are_held_out_by_directory_but_not_by_title(clean, tmp_path):
    films = {"train": "Test", "train/The Beta Test": "Val", "dev": "Train", "test/2020": "Bullet Train"}
    for directory, name in films.items():
        make_film(name, 20).write(tmp_path / directory, name)
    corpus = clean(tmp_path)
    assert {split: {row["document"] for row in rows} for split, rows in corpus.splits.items()} == {
        "train": {"train/Test.en.srt", "train/The Beta Test/Val.en.srt"},
        "validation": {"dev/Train.en.srt"},
        "test": {"test/2020/Bullet Train.en.srt"},
    }
    assert "dev/Train.en.srt: held out by name as the validation split" in corpus.stderr
