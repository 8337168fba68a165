"""The Hub's upload and download protocols on loopback, with Git LFS for Parquet files."""

import base64
import hashlib
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import parse_qsl

import polars as pl
import yaml
from support.loopback import LoopbackServer, Response

_MAX_FILES_PER_COMMIT = 100  # the Hub's advice, enforced here
_MIN_MULTIPART_SIZE, _PART_COUNT = 100_000, 8
_LICENSES = {"unknown", "other", "mit", "cc0-1.0", "cc-by-2.0", "cc-by-4.0", "cc-by-sa-4.0", "cc-by-nc-nd-4.0"}


@dataclass
class MockRepository:
    private: bool
    files: dict = field(default_factory=lambda: {".gitattributes": b"*.parquet filter=lfs\n"})
    commits: list = field(default_factory=list)

    @property
    def sha(self):
        oids = {path: _compute_oid(path, content) for path, content in self.files.items()}
        return hashlib.sha1(repr((len(self.commits), oids)).encode()).hexdigest()

    @property
    def card(self):
        return self.files["README.md"].decode()

    @property
    def header(self):
        return yaml.safe_load(self.card.split("---\n")[1])

    def read_pairs(self):
        """Concatenate the Parquet files in path order, with a column per language."""
        shards = [content for path, content in sorted(self.files.items()) if path.endswith(".parquet")]
        return pl.concat(map(pl.read_parquet, shards)).unnest("translation")


def _make_error_response(status, message, code=""):
    return Response({"error": message}, status, {"X-Error-Code": code, "X-Error-Message": message})


@lru_cache(maxsize=256)  # each request lists the files, which may be large
def _compute_oid(path, content):
    if path.endswith(".parquet"):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class MockHub(LoopbackServer):
    TOKEN = "hf_loopback"

    def __init__(self, home):
        super().__init__()
        self.repos, self.objects, self._parts = {}, {}, {}
        self.env = {"HF_ENDPOINT": self.url, "HF_HOME": str(home), "HF_TOKEN": self.TOKEN}
        self.env |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_HUB_OFFLINE": "0"}

    def configure_client(self, monkeypatch):
        """Point this process's client, which read the environment on import, at this server."""
        from huggingface_hub import constants

        for name, value in self.env.items():
            monkeypatch.setenv(name, value)
        url_template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, self.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.setattr(constants, "ENDPOINT", self.url)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", f"{self.env['HF_HOME']}/token")
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)

    def respond(self, request):
        if request.path.startswith("/storage/"):
            return self._store_object(request)
        if request.headers["Authorization"] != f"Bearer {self.TOKEN}":
            return _make_error_response(401, "Invalid username or password.")
        if request.path == "/api/validate-yaml":
            header = yaml.safe_load(request.json["content"].split("---\n")[1])
            has_valid_languages = all(re.fullmatch("[a-z]{2,3}", code) for code in header["language"])
            has_license_name = re.fullmatch("[a-z0-9.-]+", header.get("license_name", ""))
            if (
                set(header["license"]) <= _LICENSES
                and has_valid_languages
                and (has_license_name or "other" not in header["license"])
            ):
                return {}
            return Response({"errors": [{"message": "invalid license or language"}]}, 400)
        if request.path == "/api/repos/create":
            name = f"{request.json['organization']}/{request.json['name']}"
            status = 409 if name in self.repos else 200
            self.repos.setdefault(name, MockRepository(request.json.get("visibility") == "private"))
            return Response({"url": f"{self.url}/datasets/{name}"}, status)
        route = re.fullmatch(r"(?:/api)?/datasets/([^/]+/[^/]+?)(?:\.git)?(?:/([^/]+)/([^/]+)/?(.*))?", request.path)
        if route is None or route[1] not in self.repos:
            return _make_error_response(404, "Repository not found", "RepoNotFound")
        return self._handle_repo_request(request, route[1], route[2], route[4])

    def _handle_repo_request(self, request, name, action, path):
        repo = self.repos[name]
        match action:
            case None | "revision":
                siblings = [{"rfilename": file} for file in repo.files]
                return {"id": name, "sha": repo.sha, "private": repo.private, "siblings": siblings}
            case "tree":
                return self._list_tree(repo, path, request.query.get("recursive", "").lower() == "true")
            case "paths-info":
                requested_paths = [value for _, value in parse_qsl(request.body.decode())]
                return [entry for entry in self._list_tree(repo, "", True) if entry["path"] in requested_paths]
            case "resolve" if path in repo.files:
                return Response(
                    repo.files[path],
                    headers={"X-Repo-Commit": repo.sha, "ETag": f'"{_compute_oid(path, repo.files[path])}"'},
                )
            case "preupload":
                return {"files": [self._get_upload_mode(repo, file["path"]) for file in request.json["files"]]}
            case "info":
                return {"objects": [self._get_lfs_actions(item) for item in request.json["objects"]]}
            case "commit":
                return self._apply_commit(name, [json.loads(line) for line in request.body.splitlines()])
        missing = _make_error_response(404, "Entry not found", "EntryNotFound")
        return Response(missing.body, 404, missing.headers | {"X-Repo-Commit": repo.sha})

    def _list_tree(self, repo, directory, recursive):
        files = [
            {"type": "file", "path": path, "size": len(content), "oid": _compute_oid(path, content)}
            for path, content in repo.files.items()
        ]
        directory_names = {path.split("/")[0] for path in repo.files if "/" in path}
        directories = [{"type": "directory", "path": name, "oid": "0"} for name in directory_names]
        return [
            entry
            for entry in files + directories
            if entry["path"].rpartition("/")[0] == directory or (recursive and not directory)
        ]

    def _get_upload_mode(self, repo, path):
        oid = _compute_oid(path, repo.files[path]) if path in repo.files else None
        return {
            "path": path,
            "uploadMode": "lfs" if path.endswith(".parquet") else "regular",
            "shouldIgnore": False,
            "oid": oid,
        }

    def _get_lfs_actions(self, item):
        if item["oid"] in self.objects:
            return item
        url = f"{self.url}/storage/{item['oid']}?signature=secret"
        upload = {"href": url}
        if item["size"] > _MIN_MULTIPART_SIZE:
            part_size = -(-item["size"] // _PART_COUNT)
            part_urls = {str(number): f"{url}&part={number}" for number in range(1, _PART_COUNT + 1)}
            upload["header"] = {"chunk_size": str(part_size), **part_urls}
        return item | {"actions": {"upload": upload}}

    def _store_object(self, request):
        """Accept a whole object, a part of one, or the request that completes a multipart upload."""
        oid, content = request.path.split("/")[2], request.body
        request.body = b""  # the request log would hold a second copy
        if "part" in request.query:
            self._parts[oid, int(request.query["part"])] = content
            return Response(headers={"ETag": f'"{request.query["part"]}"'})
        if request.method == "POST":
            content = b"".join(self._parts.pop((oid, part["partNumber"])) for part in json.loads(content)["parts"])
        self.objects[hashlib.sha256(content).hexdigest()] = content
        return b""

    def _apply_commit(self, name, lines):
        repo = self.repos[name]
        if lines[0]["value"].get("parentCommit", repo.sha) != repo.sha:
            return _make_error_response(412, "A commit has happened since.")
        if sum(line["key"] == "lfsFile" for line in lines) > _MAX_FILES_PER_COMMIT:
            return _make_error_response(413, "Too many files in one commit.")
        for line in lines[1:]:
            value = line["value"]
            if line["key"] == "deletedFile":
                del repo.files[value["path"]]
            else:
                is_lfs = line["key"] == "lfsFile"
                repo.files[value["path"]] = self.objects[value["oid"]] if is_lfs else base64.b64decode(value["content"])
        repo.commits.append(sorted((line["key"], line["value"]["path"]) for line in lines[1:]))
        return {"commitUrl": f"{self.url}/datasets/{name}/commit/{repo.sha}", "commitOid": repo.sha}


_LOAD_PROGRAM = """
import json, sys
from corpuskit.hub_timeouts import limit_hub_timeouts
for arguments in json.loads(sys.argv[1]):
    with limit_hub_timeouts():
        from datasets import Translation, load_dataset
        corpus = load_dataset(*arguments)
    assert all(isinstance(split.features["translation"], Translation) for split in corpus.values())
    print(json.dumps({name: split.to_list() for name, split in corpus.items()}))
"""


def load_datasets(hub, *calls):
    """Return the rows by split for each of `calls`. Runs a subprocess, since the client reads HF_ENDPOINT on import."""
    command = [sys.executable, "-c", _LOAD_PROGRAM, json.dumps(calls)]
    result = subprocess.run(command, env=os.environ | hub.env, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]
