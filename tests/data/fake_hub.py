"""The part of the Hugging Face Hub's HTTP interface that pushing and fetching use. Import the `hub` fixture."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from fnmatch import fnmatch
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants

from tests.data.loopback import serve

TOKEN = "loopback-token"
LARGE = (".parquet", ".safetensors")


@dataclass
class Repo:
    private: bool
    commits: dict = field(default_factory=dict)  # id -> {path: bytes}, oldest first
    tags: dict = field(default_factory=dict)

    @property
    def head(self):
        return list(self.commits)[-1]

    @property
    def files(self):
        return self.commits[self.head]

    def commit(self, files):
        self.commits[hashlib.sha1(repr((list(self.commits), files)).encode()).hexdigest()] = files

    def resolve(self, revision):
        return self.head if revision in (None, "main") else self.tags.get(revision, revision)


def _json(content, status=200):
    return status, {"Content-Type": "application/json"}, json.dumps(content).encode()


def _error(status, code):
    return status, {"X-Error-Code": code, "X-Error-Message": code}, b"{}"


def _oid(path, content):
    if path.endswith(LARGE):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()


class FakeHub:
    def __init__(self):
        self.repos, self.blobs, self.requests = {}, {}, []
        self.refuse = None  # a pattern: requests that match it are answered 403
        self.address = None

    def create(self, name, *, private, files=None):
        self.repos[name] = Repo(private)
        self.repos[name].commit({".gitattributes": b"*.parquet filter=lfs\n", **(files or {})})

    def __call__(self, request):
        path = unquote(urlsplit(request.path).path)
        line = f"{request.command} {path}"
        self.requests.append(line)
        logged_in = request.headers.get("Authorization") == f"Bearer {TOKEN}"
        if self.refuse and re.search(self.refuse, line):
            return _error(403, "Forbidden")
        if path.startswith("/upload/"):
            self.blobs[hashlib.sha256(request.body).hexdigest()] = request.body
            return _json({})
        if request.command not in ("GET", "HEAD") and not logged_in:
            return _error(401, "Unauthorized")
        if path == "/api/validate-yaml":
            return _json({})
        if path == "/api/repos/create":
            return self._create(json.loads(request.body))
        match = re.fullmatch(
            r"(?:/api)?(?:/datasets|/models)?/([^/]+/[^/]+?)(?:\.git)?(?:/(\w+)(?:/([^/]+)/?(.*))?)?", path
        )
        repo = self.repos.get(match[1]) if match else None
        if repo is None or (repo.private and not logged_in):
            return _error(404, "RepoNotFound")
        name, action, revision, rest = match.groups()
        if request.command in ("GET", "HEAD"):
            return self._read(name, repo, action, repo.resolve(revision), rest)
        return getattr(self, f"_{action}")(repo, revision, request.body)

    def _create(self, asked):
        name = f"{asked['organization'] or 'me'}/{asked['name']}"
        exists = name in self.repos
        if not exists:
            self.create(name, private=asked.get("visibility") == "private")
        kind = "datasets/" if asked.get("type") == "dataset" else ""
        return _json({"url": f"{self.address}/{kind}{name}"}, 409 if exists else 200)

    def _read(self, name, repo, action, commit, rest):
        if commit not in repo.commits:
            return _error(404, "RevisionNotFound")
        files = repo.commits[commit]
        if action == "resolve":
            if rest not in files:
                return _error(404, "EntryNotFound")
            return 200, {"X-Repo-Commit": commit, "ETag": f'"{_oid(rest, files[rest])}"'}, files[rest]
        if action == "tree":
            return _json([{"type": "file", "path": p, "size": len(c), "oid": _oid(p, c)} for p, c in files.items()])
        if action == "refs":
            tags = [{"name": tag, "ref": f"refs/tags/{tag}", "targetCommit": at} for tag, at in repo.tags.items()]
            return _json({"branches": [], "converts": [], "tags": tags})
        return _json({"id": name, "sha": commit, "private": repo.private})

    def _preupload(self, repo, _, body):
        asked = json.loads(body)
        ignored = asked.get("gitIgnore", "").split()
        modes = [
            {
                "path": path,
                "uploadMode": "lfs" if path.endswith(LARGE) else "regular",
                "shouldIgnore": any(fnmatch(path, pattern) for pattern in ignored),
                "oid": _oid(path, repo.files[path]) if path in repo.files else None,
            }
            for path in (file["path"] for file in asked["files"])
        ]
        return _json({"files": modes})

    def _info(self, _repo, _, body):
        """Git LFS's batch call: where to send each blob that the Hub lacks."""
        objects = json.loads(body)["objects"]
        for each in objects:
            if each["oid"] not in self.blobs:
                each["actions"] = {"upload": {"href": f"{self.address}/upload/{each['oid']}"}}
        return _json({"objects": objects})

    def _commit(self, repo, _, body):
        header, *changes = map(json.loads, body.splitlines())
        if header["value"].get("parentCommit", repo.head) != repo.head:
            return _error(412, "A commit has happened since")
        files = dict(repo.files)
        for change in changes:
            value = change["value"]
            if change["key"] == "deletedFile":
                del files[value["path"]]
            else:
                files[value["path"]] = (
                    self.blobs[value["oid"]] if "oid" in value else base64.b64decode(value["content"])
                )
        repo.commit(files)
        name = next(name for name, each in self.repos.items() if each is repo)
        return _json({"commitUrl": f"{self.address}/datasets/{name}/commit/{repo.head}", "commitOid": repo.head})

    def _tag(self, repo, revision, body):
        if not body:
            del repo.tags[revision]
        elif (tag := json.loads(body)["tag"]) in repo.tags:
            return _error(409, "Tag exists")
        else:
            repo.tags[tag] = repo.resolve(revision)
        return _json({})

    def _settings(self, repo, _, body):
        repo.private = json.loads(body)["visibility"] == "private"
        return _json({})


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Point the real client at a stand-in, logged in and with an empty cache."""
    fake = FakeHub()
    with serve(fake) as fake.address:
        settings = {
            "ENDPOINT": fake.address,
            "HUGGINGFACE_CO_URL_TEMPLATE": fake.address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub-cache"),
            "HF_TOKEN_PATH": str(tmp_path / "no-token"),
            "HF_HUB_DISABLE_XET": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_OFFLINE": False,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        yield fake
