"""A rerun that would lose pairs of its output, or relabel them."""

from support.builders import CorpusOutput, make_film


def test_output_is_saved_only_if_the_new_run_lacks_its_documents(clean, tmp_path):
    old, new = (make_film(name, 20).write(tmp_path / name, name) for name in ("old", "new"))
    output, backup = tmp_path / "corpus", tmp_path / ".corpus.work" / "replaced"
    clean(old, output=output)
    grown = clean(old, new, "--license", "cc0-1.0", output=output)
    assert not backup.exists()
    assert "--license cc0-1.0 also labels the earlier files" in grown.stderr

    replaced = clean(new, "--license", "cc0-1.0", output=output)
    assert "corpus had 20 pairs from files or language pairs that this run lacks" in replaced.stderr
    assert "also labels" not in replaced.stderr
    assert "may be deleted" in grown.stderr
    assert "may be deleted" not in replaced.stderr
    assert CorpusOutput(backup).kept == grown.kept
    assert sorted(clean(backup, new, output=output).pairs) == sorted(grown.pairs)
