"""TED, Amara, Commons and OPUS on loopback. Result pages are short, so that every listing is paginated."""

import gzip
import json
from urllib.parse import urlencode

from support.crawl_content import make_sentences, make_sitemap, make_subtitle, make_zip
from support.loopback import NOT_FOUND, LoopbackServer, Response, make_range_response

PAGE_SIZE = 2


class MockTed(LoopbackServer):
    @property
    def env(self):
        return {"CORPUSKIT_TED_URL": self.url}

    def add_talk(self, talk_id, slug, languages=("en", "vi"), is_legacy_format=False, **player_overrides):
        master_path = f"/project_masters/{talk_id + 50_000}"
        player = {
            "languages": [{"languageCode": code} for code in languages],
            "resources": {"hls": {"metadata": f"{self.url}{master_path}/metadata.json?intro_master_id=7"}},
            "external": {"service": "YouTube"},
        } | player_overrides
        video = {"id": str(talk_id), "title": slug.title(), "presenterDisplayName": "The speaker"}
        video |= {"playerData": json.dumps(player)} if is_legacy_format else {"videoPlayerData": player}
        page_data = json.dumps({"props": {"pageProps": {"videoData": video}}})
        script = f'<script id="__NEXT_DATA__" type="application/json">{page_data}</script>'
        self.pages[f"/talks/{slug}"] = f"<html>{script}</html>"
        paths = {code: f"{master_path}/subtitles/{code}/full.vtt?intro_master_id=7" for code in languages}
        tracks = [{"code": code, "webvtt": self.url + path} for code, path in paths.items()]
        self.pages[f"{master_path}/metadata.json"] = {"subtitles": tracks}
        self.pages |= {path: make_subtitle(talk_id, code, is_vtt=True) for code, path in paths.items()}

    def add_sitemap(self, year, *slugs):
        sitemap = make_sitemap(*(f"https://talks.example/talks/{slug}" for slug in slugs))
        self.pages[f"/sitemaps/talks-{year}.xml.gz"] = gzip.compress(sitemap)


class MockAmara(LoopbackServer):
    """The language list requires credentials. Without them, the team `private` has an empty list of videos."""

    KEY = "amara-key-55e0"

    def __init__(self):
        super().__init__()
        self.videos = {}
        self.next_page_host = None  # replaces this server in the `next` link of a video list
        self.account_env = {"AMARA_API_KEY": self.KEY, "AMARA_USERNAME": "reader"}

    @property
    def env(self):
        return {"CORPUSKIT_AMARA_URL": f"{self.url}/api"}

    def add_video(self, number, team="films", languages=("de", "en", "vi"), unpublished=(), incomplete=()):
        tracks = [
            {"code": code, "published": code not in unpublished, "complete": code not in incomplete}
            for code in languages
        ]
        self.videos[f"video{number}"] = {"number": number, "team": team, "tracks": tracks}

    def respond(self, request):
        is_member = (request.headers["X-api-key"], request.headers["X-api-username"]) == (self.KEY, "reader")
        visible = {key: video for key, video in self.videos.items() if is_member or video["team"] != "private"}
        forbidden = Response({"detail": "No credentials were given."}, 403)
        match request.path.strip("/").split("/")[2:]:
            case []:
                video_ids = [key for key, video in visible.items() if video["team"] == request.query["team"]]
                return self._paginate_objects(request, list(map(self._serialize_video, video_ids)), self.next_page_host)
            case [video_id, *_] if video_id not in visible:
                return forbidden if video_id in self.videos else Response({"detail": "Not found."}, 404)
            case [video_id]:
                return self._serialize_video(video_id)
            case [video_id, "languages"]:
                languages = [
                    {"language_code": track["code"], "published": track["published"]}
                    | {"subtitles_complete": track["complete"]}
                    for track in visible[video_id]["tracks"]
                ]
                return self._paginate_objects(request, languages) if is_member else forbidden
            case [video_id, "languages", code, "subtitles"] if request.query == {"format": "srt"}:
                return make_subtitle(visible[video_id]["number"], code)
        return NOT_FOUND

    def _serialize_video(self, video_id):
        video = self.videos[video_id]
        languages = [{"code": track["code"], "published": track["published"]} for track in video["tracks"]]
        title = video.get("title", "../../A title: Phở")
        return {"id": video_id, "title": title, "team": video["team"], "languages": languages}

    def _paginate_objects(self, request, objects, host=None):
        end = int(request.query.get("offset", 0)) + PAGE_SIZE
        next_url = f"{host or self.url}{request.path}?{urlencode(request.query | {'offset': end})}"
        return {"meta": {"next": next_url if end < len(objects) else None}, "objects": objects[end - PAGE_SIZE : end]}


class MockCommons(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.texts_by_title = {}
        self.pages["/robots.txt"] = b"User-agent: *\nDisallow: /w/\n"

    @property
    def env(self):
        return {"CORPUSKIT_COMMONS_URL": f"{self.url}/w/api.php", "CORPUSKIT_CONTACT": "operator@example.org"}

    def add_media(self, number, name, languages=("en", "vi")):
        for code in languages:
            self.texts_by_title[f"TimedText:{name}.{code}.srt"] = make_subtitle(number, code).decode()

    def respond(self, request):
        query = request.query
        if request.path != "/w/api.php":
            return super().respond(request)
        if query.get("list") == "allpages" and query["apnamespace"] == "102":
            return self._list_pages(query)
        if query["prop"] == "imageinfo":
            metadata = {
                "Artist": {"value": '<a href="/wiki/x">A film club</a>'},
                "LicenseShortName": {"value": "CC BY 3.0"},
            }
            return {"query": {"pages": [{"imageinfo": [{"extmetadata": metadata}]}]}}
        revision = {"revid": 4321, "slots": {"main": {"content": self.texts_by_title[query["titles"]]}}}
        return {"query": {"pages": [{"title": query["titles"], "revisions": [revision]}]}}

    def _list_pages(self, query):
        if ("apcontinue" in query) != ("continue" in query):
            return {"error": {"code": "badcontinue", "info": "Invalid continue param."}}
        prefix, start = query.get("apprefix", ""), query.get("apcontinue", "")
        names = sorted(title.removeprefix("TimedText:") for title in self.texts_by_title)
        names = [name for name in names if name.startswith(prefix) and name >= start]
        cursor = {"continue": {"apcontinue": names[PAGE_SIZE], "continue": "-||"}} if names[PAGE_SIZE:] else {}
        pages = [{"ns": 102, "title": f"TimedText:{name}"} for name in names[:PAGE_SIZE]]
        return {"query": {"allpages": pages}, **cursor}


class MockOpus(LoopbackServer):
    """Language codes match exactly and case-sensitively: `zh`, `zh_cn` and `zh_CN` have different corpora."""

    def __init__(self):
        super().__init__()
        self.corpora = []

    @property
    def env(self):
        return {"CORPUSKIT_OPUS_URL": f"{self.url}/opusapi"}

    def add_corpus(self, number, name, language="vi", padding=b"", **overrides):
        """Return the archive. `number` is also the reported pair count."""
        source, target = sorted(["en", language])
        pair = f"{source}-{target}"
        members = {f"{name}.{pair}.{code}": "\n".join(make_sentences(number, code)) + "\n" for code in (source, target)}
        path = f"/OPUS-{name}/v1/moses/{pair}.txt.zip"
        self.pages[path] = make_zip({**members, "README": padding or "A corpus."})
        corpus = {"corpus": name, "version": "v1", "latest": "True", "source": source, "target": target}
        self.corpora.append(corpus | {"size": 2048, "alignment_pairs": number, "url": self.url + path} | overrides)
        return self.pages[path]

    def respond(self, request):
        if request.path == "/opusapi/":
            codes = sorted([request.query["source"], request.query["target"]])
            return {"corpora": [corpus for corpus in self.corpora if [corpus["source"], corpus["target"]] == codes]}
        return make_range_response(self.pages[request.path], request) if request.path in self.pages else NOT_FOUND
