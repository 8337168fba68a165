"""The OpenSubtitles REST API on loopback, with the limits and response shapes of recorded traffic."""

import html
import math
import re
from urllib.parse import urlencode

from support.crawl_content import make_subtitle
from support.loopback import NOT_FOUND, LoopbackServer, Response, make_redirect

PAGE_SIZE = 50
MAX_OFFSET = 1000
MAX_REPORTED_COUNT = 10_000

_LANGUAGE_CODES = ("ea", "en", "pt-BR", "pt-PT", "vi", "ze", "zh-CA", "zh-CN", "zh-TW")
_FIELDS_BY_PARAMETER = {
    "id": "feature_id",
    **{name: name for name in ("imdb_id", "parent_imdb_id", "parent_feature_id")},
    **{name: name for name in ("year", "season_number", "episode_number")},
}


def make_episode(series_title, series_id, season_number, episode_number, year=2001):
    """Return the `feature_details` that distinguish an episode. Its `year` is its own, not that of the series."""
    return {
        "feature_type": "Episode",
        "year": year,
        "parent_title": html.escape(series_title),
        "parent_feature_id": series_id,
        "parent_imdb_id": 7000 + series_id,
        "season_number": season_number,
        "episode_number": episode_number,
    }


class MockOpenSubtitles(LoopbackServer):
    KEY, PASSWORD, TOKEN = "key-7f3a9", "password-81b2c", "token-c44d1"

    def __init__(self, file_server=None):
        """Download links point to `file_server`, which is this server by default."""
        super().__init__()
        self.file_server = file_server or self
        self.uploads, self.downloaded_ids, self.quota = [], [], 100
        self.login_host = self.url.removeprefix("http://")
        self.account_env = {"OPENSUBTITLES_USERNAME": "reader", "OPENSUBTITLES_PASSWORD": self.PASSWORD}

    @property
    def env(self):
        return {"CORPUSKIT_OPENSUBTITLES_URL": f"{self.url}/api/v1", "OPENSUBTITLES_API_KEY": self.KEY}

    def add_upload(self, feature_id, title, language, details=None, **attributes):
        """Return the file id. `details` and `attributes` override the defaults."""
        file_id = 9000 + len(self.uploads)
        film = {"feature_type": "Movie", "title": html.escape(title), "year": 2001, "imdb_id": 1000 + feature_id}
        defaults = {
            "language": language,
            "feature_details": {"feature_id": feature_id, **film, **(details or {})},
            "release": "Web.720p",
            "fps": 25.0,
            "nb_cd": 1,
            "download_count": 10,
            "ai_translated": False,
            "legacy_subtitle_id": None,
            "url": f"https://subtitles.example/{language}/{file_id}",
            "files": [{"file_id": file_id}],
        }
        self.uploads.append(defaults | attributes)
        self.file_server.pages[f"/download/link-secret/{file_id}.srt"] = make_subtitle(feature_id, language)
        return file_id

    def add_pair(self, feature_id, title, details=None, **attributes):
        return [self.add_upload(feature_id, title, language, details, **attributes) for language in ("en", "vi")]

    def respond(self, request):
        if not request.path.startswith("/api/v1/"):
            return super().respond(request)
        if request.headers["Api-Key"] != self.KEY or not re.fullmatch(r"\w+ v[\d.]+", request.headers["User-Agent"]):
            return Response({"message": f"You cannot consume this service with {request.headers['Api-Key']}"}, 403)
        match request.method, request.path.removeprefix("/api/v1/"):
            case "GET", "infos/languages":
                return {"data": [{"language_code": code} for code in _LANGUAGE_CODES]}
            case "GET", "subtitles":
                return self._search_subtitles(request)
            case "GET", "discover/most_downloaded":
                query = {"languages": request.query["language"], "order_by": "download_count"}
                return {"total_pages": 1, "page": 1, "data": self._find_hits(query)[:1]}
            case "POST", "login" if request.json["password"] == self.PASSWORD:
                return {"token": self.TOKEN, "base_url": self.login_host, "user": {"allowed_downloads": self.quota}}
            case "POST", "login":
                return Response({"message": "invalid username/password"}, 401)
            case "POST", "download":
                return self._issue_download_link(request.json["file_id"])
        return NOT_FOUND

    def _search_subtitles(self, request):
        parameters = ((name, value.lower()) for name, value in request.query.items() if (name, value) != ("page", "1"))
        canonical_query = urlencode(sorted(parameters))
        if not request.target.endswith(f"?{canonical_query}"):
            return make_redirect(f"/api/v1/subtitles?{canonical_query}", 301)
        page = int(request.query.get("page", 1))
        offset = (page - 1) * PAGE_SIZE
        if offset >= MAX_OFFSET:
            return Response({"errors": [f"Offset {offset} is past the last result that is served"], "status": 400}, 400)
        hits = self._find_hits(request.query)[:MAX_REPORTED_COUNT]
        counts = {"total_pages": math.ceil(len(hits) / PAGE_SIZE), "total_count": len(hits), "per_page": PAGE_SIZE}
        return {**counts, "page": page, "data": hits[offset : offset + PAGE_SIZE]}

    def _find_hits(self, query):
        """A text query matches any title that shares a word with it, and ranks titles by Jaccard index."""
        query_words = _split_words(query.get("query", ""))
        filters = {field: query[name] for name, field in _FIELDS_BY_PARAMETER.items() if name in query}

        def compute_relevance(upload):
            details = upload["feature_details"]
            titles = map(_split_words, filter(None, (details["title"], details.get("parent_title"))))
            return max(len(words & query_words) / len(words | query_words) for words in titles)

        def matches_query(upload):
            details = upload["feature_details"]
            return (
                upload["language"].lower() in query["languages"].split(",")
                and all(str(details.get(field)) == value for field, value in filters.items())
                and query.get("type") in (None, details["feature_type"].lower())
                and not (upload["ai_translated"] and query.get("ai_translated") == "exclude")
                and (not query_words or compute_relevance(upload))
            )

        uploads = list(filter(matches_query, self.uploads))
        if "order_by" in query:
            uploads.sort(key=lambda upload: -upload[query["order_by"]])
        elif query_words:
            uploads.sort(key=lambda upload: -compute_relevance(upload))
        return [{"id": "1", "type": "subtitle", "attributes": upload} for upload in uploads]

    def _issue_download_link(self, file_id):
        reset = {"reset_time_utc": "2031-03-04T23:59:59.999Z"}
        if self.quota <= 0:
            return Response({"remaining": -1, "message": "You have downloaded your allowed subtitles", **reset}, 406)
        self.quota -= 1
        self.downloaded_ids.append(file_id)
        return {"link": f"{self.file_server.url}/download/link-secret/{file_id}.srt", "remaining": self.quota, **reset}


def _split_words(text):
    return set(re.findall(r"\w+", html.unescape(text).lower()))
