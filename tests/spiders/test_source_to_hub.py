import json

from support.crawl_content import make_listing, make_sentences, make_subtitle
from support.loopback import LoopbackServer
from support.mock_hub import MockHub, load_datasets
from support.mock_opensubtitles import MockOpenSubtitles
from support.mock_services import MockAmara, MockCommons, MockOpus, MockTed


def test_every_source_reaches_the_hub_with_its_origin_and_license(corpuskit, crawl, serve, tmp_path):
    site, ted, amara, commons, opus = (
        serve(service()) for service in (LoopbackServer, MockTed, MockAmara, MockCommons, MockOpus)
    )
    opensubtitles, hub = serve(MockOpenSubtitles(serve(LoopbackServer()))), serve(MockHub(tmp_path / "home"))
    site.pages = {
        "/": make_listing("a.en.srt", "a.vi.srt"),
        "/a.en.srt": make_subtitle(21, "en"),
        "/a.vi.srt": make_subtitle(21, "vi"),
    }
    opensubtitles.add_pair(22, "Film")
    ted.add_talk(23, "talk")
    amara.add_video(24)
    commons.add_media(25, "Chợ.webm")
    opus.add_corpus(26, "Tatoeba")
    amara.add_video(27)
    sources = {
        21: (f"{site.url}/a.vi.srt", "cc0-1.0"),
        22: ("https://subtitles.example/vi/9001", "unknown"),
        23: (f"{ted.url}/talks/talk?language=vi", "cc-by-nc-nd-4.0"),
        24: (f"{amara.url}/api/videos/video24/languages/vi/subtitles/?format=srt", "unknown"),
        25: (f"{commons.url}/w/index.php?title=TimedText%3ACh%E1%BB%A3.webm.vi.srt&oldid=4321", "cc-by-sa-4.0"),
        26: (f"{opus.url}/OPUS-Tatoeba/v1/moses/en-vi.txt.zip", "cc-by-2.0-fr"),
        27: (f"{amara.url}/api/videos/video27/languages/vi/subtitles/?format=srt", "unknown"),
    }

    crawl("site", site.url, "--license", "cc0-1.0")
    crawl("opensubtitles", "Film", env=opensubtitles.env)
    crawl("ted", "talk", env=ted.env)
    crawl("amara", "--team", "films", env=amara.env)
    crawl("commons", "Chợ.webm", env=commons.env)
    crawl("opus", "Tatoeba", env=opus.env)
    # Two works have the same timing. Swap their Vietnamese files, so that only the manifest pairs them correctly.
    first, second = sorted(crawl.directory.glob("amara/*.vi.srt"))
    first.write_bytes(make_subtitle(27, "vi"))
    second.write_bytes(make_subtitle(24, "vi"))
    swapped = {f"amara/{first.name}": f"amara/{second.name}", f"amara/{second.name}": f"amara/{first.name}"}
    manifest = crawl.directory / "manifest.jsonl"
    records = map(json.loads, manifest.read_bytes().splitlines())
    records = [record | {"path": swapped.get(record["path"], record["path"])} for record in records]
    manifest.write_text("".join(json.dumps(record) + "\n" for record in records))

    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0"}
    corpuskit("clean", crawl.directory, "--langs", "en-vi", "-o", tmp_path / "corpus", env=ascii_locale)
    corpuskit("push-hub", tmp_path / "corpus", "reader/all", env=hub.env)
    corpuskit("push-hub", tmp_path / "corpus", "reader/free", "--public", "--only-shareable", env=hub.env)

    full_dataset, shareable_dataset = load_datasets(hub, ["reader/all"], ["reader/free"])
    assert {(*row["translation"].values(), row["origin"], row["license"]) for row in full_dataset["train"]} == {
        (*pair, *source)
        for number, source in sources.items()
        for pair in zip(make_sentences(number, "en"), make_sentences(number, "vi"), strict=True)
    }
    assert {row["license"] for row in shareable_dataset["train"]} == {"cc0-1.0", "cc-by-sa-4.0", "cc-by-2.0-fr"}
    uploaded = b"".join(hub.repos["reader/all"].files.values())
    assert tmp_path.name.encode() not in uploaded + repr(full_dataset).encode()
