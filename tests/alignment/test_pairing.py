"""File pairing: which subtitle files are translations of each other."""

import zipfile

import pytest
from support.builders import Cue, format_srt, make_film, retime_cues, write_file, write_srt

import corpuskit

FILMS = [make_film(seed) for seed in range(3)]
FRENCH = [
    "Je ne sais pas où il a mis la clé du bateau.",
    "Nous partirons demain matin avec les enfants.",
    "Pourquoi est-ce que vous êtes toujours en retard ?",
    "Elle a acheté des légumes au marché du village.",
]


def run_pairing(*inputs, **options):
    result = corpuskit.align(inputs, "en-vi", jobs=1, **options)
    paired = {document["document"]: document["target_document"] for document in result.documents}
    return paired, {file.document: file for file in result.rejected}


@pytest.mark.parametrize(
    ("source_template", "target_template"),
    [
        ("Film {}.en.srt", "Film {}.vi.srt"),
        ("Film{}.srt", "Film{}_vi.srt"),
        ("english/Film {}.srt", "vietnamese/Film {}.srt"),
        ("Film {}/English.srt", "Film {}/Tiếng Việt.srt"),
        ("Show.S01E0{}.WEB.eng.srt", "[Group] Show - 0{} (1080p).srt"),
        ("a/{}.srt", "b/{}.srt"),
        pytest.param("Film {}.vi.srt", "Film {}.en.srt", id="labels swapped"),
    ],
)
def test_pairing_is_independent_of_the_naming_scheme(tmp_path, source_template, target_template):
    for index, film in enumerate(FILMS, 1):
        write_srt(tmp_path / source_template.format(index), film.en)
        write_srt(tmp_path / target_template.format(index), film.vi)
    assert run_pairing(tmp_path) == ({source_template.format(n): target_template.format(n) for n in (1, 2, 3)}, {})


def test_content_overrides_episode_numbers(tmp_path):
    for index, film in enumerate(FILMS):
        write_srt(tmp_path / f"E{index}.en.srt", film.en)
        write_srt(tmp_path / f"E{(index + 1) % 3}.vi.srt", retime_cues(film.vi, lambda ms: ms + 7000))
    assert run_pairing(tmp_path) == ({f"E{n}.en.srt": f"E{(n + 1) % 3}.vi.srt" for n in range(3)}, {})


def test_files_directories_and_archives_are_paired_together(tmp_path):
    FILMS[0].write(tmp_path / "directory" / "deep", "one")
    single_file = write_srt(tmp_path / "elsewhere" / "two.en.srt", FILMS[1].en)
    with zipfile.ZipFile(tmp_path / "pack.zip", "w") as archive:
        archive.writestr("subs/two.vi.srt", format_srt(FILMS[1].vi))
    paired, rejected = run_pairing(tmp_path / "directory", single_file, tmp_path / "pack.zip")
    assert paired == {"deep/one.en.srt": "deep/one.vi.srt", "two.en.srt": "pack.zip/subs/two.vi.srt"}
    assert not rejected


def test_equal_names_in_different_inputs_are_not_confused(tmp_path):
    paired, _ = run_pairing(FILMS[0].write(tmp_path / "old"), FILMS[1].write(tmp_path / "new"))
    assert paired == {"old/film.en.srt": "old/film.vi.srt", "new/film.en.srt": "new/film.vi.srt"}


@pytest.mark.parametrize("sentence_count", [15, 60, 400])
def test_unrelated_films_are_rejected(tmp_path, sentence_count):
    FILMS[0].write(tmp_path, "good")
    write_srt(tmp_path / "film.en.srt", make_film("one", sentence_count).en)
    write_srt(tmp_path / "film.vi.srt", make_film("another", sentence_count).vi)
    paired, rejected = run_pairing(tmp_path)
    assert paired == {"good.en.srt": "good.vi.srt"}
    assert rejected.keys() == {"film.en.srt", "film.vi.srt"}
    assert "film.vi.srt" in rejected["film.en.srt"].detail


def test_unrelated_leftover_files_are_not_paired(tmp_path):
    for name, cues in (("a", FILMS[0].en), ("b", FILMS[0].vi), ("c", FILMS[1].en), ("d", FILMS[2].vi)):
        write_srt(tmp_path / f"{name}.srt", cues)
    paired, rejected = run_pairing(tmp_path)
    assert paired == {"a.srt": "b.srt"}
    assert {name: file.reason for name, file in rejected.items()} == {"c.srt": "mismatch", "d.srt": "mismatch"}


@pytest.mark.parametrize(
    ("incomplete_name", "complete_name"), [("film.vi.srt", "other release.srt"), ("aaa.srt", "film.vi.srt")]
)
def test_best_candidate_is_selected_and_reported(tmp_path, incomplete_name, complete_name):
    film = make_film("candidates", 120)
    write_srt(tmp_path / "film.en.srt", film.en)
    write_srt(tmp_path / incomplete_name, film.vi[:60])
    write_srt(tmp_path / complete_name, retime_cues(film.vi, lambda ms: ms + 4000))
    write_srt(tmp_path / "film.fr.srt", [cue._replace(text=FRENCH[n % 4]) for n, cue in enumerate(film.en)])
    write_srt(tmp_path / "film.forced.en.srt", [Cue(1000, 3000, "[thunder]"), Cue(5000, 8000, "♪ Row me home ♪")])
    paired, rejected = run_pairing(tmp_path)
    assert paired == {"film.en.srt": complete_name}
    assert complete_name in rejected[incomplete_name].detail
    assert rejected["film.fr.srt"].reason == "other_language"
    assert rejected["film.forced.en.srt"].reason == "no_dialogue"


def test_a_film_in_two_releases_gives_its_pairs_once(tmp_path, clean):
    film = FILMS[0]
    film.write(tmp_path, "film.BluRay")
    for language, cues in zip(("en", "vi"), film, strict=True):
        write_srt(tmp_path / f"film.DVD.{language}.srt", retime_cues(cues, lambda ms: ms * 0.96 + 3000))
    assert clean(tmp_path).pairs == film.pairs


def test_untranslated_file_is_rejected(tmp_path, clean):
    FILMS[0].write(tmp_path, "good")
    film = FILMS[1]
    film._replace(vi=film.vi[:10] + film.en[10:]).write(tmp_path, "begun")
    FILMS[2]._replace(vi=FILMS[2].en).write(tmp_path, "copied")
    corpus = clean(tmp_path)
    assert {row["document"] for row in corpus.kept} == {"good.en.srt"}
    assert corpus.skipped["copied.vi.srt"]["reason"] == "untranslated"


def test_bilingual_file_is_paired_with_itself(tmp_path, clean):
    film = FILMS[0]
    write_srt(tmp_path / "both.srt", [en._replace(text=f"{vi.text}\n{en.text}") for en, vi in zip(*film, strict=True)])
    corpus = clean(tmp_path)
    assert corpus.pairs == film.pairs
    assert corpus.stats["files"] == {"found": 1, "used": 1, "rejected": {}}


def test_language_pair_without_english_is_aligned(tmp_path, align):
    film = make_film("french", 4)
    write_srt(tmp_path / "film.fre.srt", [cue._replace(text=text) for cue, text in zip(film.vi, FRENCH, strict=True)])
    vietnamese = [
        "Tôi không biết anh ấy để chìa khóa thuyền ở đâu.",
        "Sáng mai chúng tôi sẽ lên đường cùng bọn trẻ.",
        "Tại sao lúc nào các anh cũng đến muộn thế?",
        "Cô ấy đã mua rau ở chợ làng.",
    ]
    write_srt(
        tmp_path / "film.vie.srt", [cue._replace(text=text) for cue, text in zip(film.vi, vietnamese, strict=True)]
    )
    assert align(tmp_path, langs="fr-vi") == list(zip(FRENCH, vietnamese, strict=True))


def test_pin_overrides_the_matching(tmp_path):
    film = FILMS[0]
    film.write(tmp_path / "in")
    write_srt(tmp_path / "in" / "half.srt", film.vi[:30])
    pins = write_file(tmp_path / "pins.toml", '[[pin]]\ndocument = "film.en.srt"\ntarget_document = "half.srt"\n')
    paired, rejected = run_pairing(tmp_path / "in", decisions=pins)
    assert paired == {"film.en.srt": "half.srt"}
    assert rejected.keys() == {"film.vi.srt"}

    (tmp_path / "in" / "half.srt").unlink()
    with pytest.raises(corpuskit.CorpuskitError, match=r"half\.srt"):
        run_pairing(tmp_path / "in", decisions=pins)


def test_align_prints_pairs_and_confidence(tmp_path, command):
    result = command("align", FILMS[0].write(tmp_path), "--langs", "en-vi")
    assert result.stdout == "".join(f"{en}\t{vi}\tfilm.en.srt\n" for en, vi in FILMS[0].pairs)
    assert "film.vi.srt" in result.stderr
    assert "confidence" in result.stderr
