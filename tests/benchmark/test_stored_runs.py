from support.mock_iwslt import serve_iwslt
from support.toy_corpus import TINY_OPTIONS, generate_pairs, invoke_benchmark, write_pairs, write_toy_dataset


def test_run_that_finished_without_tst2015_is_scored_on_it_and_not_retrained(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data_directory = write_toy_dataset(tmp_path / "data", 60)
    write_pairs(data_directory / "tst2015", generate_pairs(120)[55:65])  # the last five are training pairs
    arguments = "iwslt15", *TINY_OPTIONS, "--steps", 1
    with serve_iwslt(data_directory, tmp_path / "cache") as mirror:
        tst2015_pages = {path: mirror.pages.pop(path) for path in list(mirror.pages) if "tst2015" in path}
        first = invoke_benchmark(tmp_path / "runs", *arguments)
        mirror.pages |= tst2015_pages
        second = invoke_benchmark(tmp_path / "runs", *arguments)
        fresh = invoke_benchmark(tmp_path / "fresh", *arguments)
    assert "could not be downloaded" in first["stdout"]
    assert "already trained" in second["stderr"]
    assert "pairs that overlap tst2015 were not removed" in second["stdout"]
    assert second["runs"][0]["scores"][:2] == first["runs"][0]["scores"]
    assert second["runs"][0]["scores"][2]["test_set"] == "tst2015"
    assert (fresh["data"][0]["overlap_removed"]["tst2015"], fresh["data"][0]["notes"]) == (5, [])
