"""A stand-in Hub on loopback, which the real clients talk to."""

import base64
import hashlib
import json
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

TOKEN = "hf_stand_in"


class Hub(ThreadingHTTPServer):
    """Holds one dataset. Parquet files travel by LFS, as on the real Hub."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.private = None  # until it is created
        self.files, self.large, self.commits, self.refusals = {}, {}, 0, []
        self.lost_uploads = []  # statuses with which the storage answers first
        self.before_commit = []  # what others do between a push's check and its commit

    @property
    def sha(self):
        return f"{self.commits:040x}"

    def put(self, files):
        """Commit as somebody else would. None deletes a file."""
        self.private = self.private is not False
        self.files = {name: data for name, data in (self.files | files).items() if data is not None}
        self.commits += 1

    def entry(self, path):
        if path not in self.files:
            return {"type": "directory", "path": path, "oid": self.sha}
        data = self.files[path]
        return {
            "type": "file",
            "path": path,
            "size": len(data),
            "oid": hashlib.sha1(data).hexdigest(),
        }

    def commit(self, body):
        for line in map(json.loads, body.splitlines()):
            kind, value = line["key"], line["value"]
            if kind == "file":
                self.files[value["path"]] = base64.b64decode(value["content"])
            elif kind == "lfsFile":
                self.files[value["path"]] = self.large[value["oid"]]
            elif kind == "deletedFile":
                del self.files[value["path"]]
        self.commits += 1
        return {
            "commitUrl": f"{self.url}/datasets/me/data/commit/{self.sha}",
            "commitOid": self.sha,
        }

    def answer(self, path, query, body):
        """Return a status, and JSON or bytes."""
        if path == "/api/repos/create":
            if self.private is not None:
                return 409, {"error": "exists", "url": f"{self.url}/datasets/me/data"}
            self.private = json.loads(body)["visibility"] == "private"
            return 200, {"url": f"{self.url}/datasets/me/data"}
        if path == "/api/validate-yaml":
            return 200, {}
        if path.startswith("/lfs/"):
            if self.lost_uploads:
                return self.lost_uploads.pop(), {"error": "the storage gave up"}
            self.large[hashlib.sha256(body).hexdigest()] = body
            return 200, {}
        found = re.fullmatch(
            r"(?:/api)?/datasets/me/data(?:\.git)?(?:/([\w-]+)/?[^/]*/?(.*))?", path
        )
        if not found or self.private is None:
            return 404, {"error": "no such dataset"}
        action, file = found.groups()
        known = {*self.files, *(name.partition("/")[0] for name in self.files)}
        match action:
            case None | "revision":
                files = [{"rfilename": name} for name in self.files]
                facts = {"id": "me/data", "sha": self.sha, "private": self.private}
                return 200, facts | {"siblings": files}
            case "settings":
                self.private = json.loads(body)["visibility"] == "private"
                return 200, {}
            case "preupload":
                names = [item["path"] for item in json.loads(body)["files"]]
                modes = {name: "lfs" if name.endswith(".parquet") else "regular" for name in names}
                files = [
                    {"path": n, "uploadMode": m, "shouldIgnore": False} for n, m in modes.items()
                ]
                return 200, {"files": files}
            case "info":
                upload = {"actions": {"upload": {"href": f"{self.url}/lfs/new"}}}
                return 200, {"objects": [item | upload for item in json.loads(body)["objects"]]}
            case "commit":
                if self.refusals:
                    return self.refusals.pop(), {"error": "Your storage quota is used up."}
                if self.before_commit:
                    self.before_commit.pop()()
                if (
                    json.loads(body.splitlines()[0])["value"].get("parentCommit", self.sha)
                    != self.sha
                ):
                    return 412, {"error": "A commit has happened since."}
                return 200, self.commit(body)
            case "resolve" if file in self.files:
                return 200, self.files[file]
            case "tree" if file not in self.files and (not file or file in known):
                deep = query.get("recursive", [""])[0].lower() == "true"
                below = [n for n in sorted(known) if n.startswith(f"{file}/" if file else "")]
                return 200, [self.entry(n) for n in below if deep or n.rpartition("/")[0] == file]
            case "paths-info":
                asked = json.loads(body) if body.startswith(b"{") else parse_qs(body.decode())
                return 200, [self.entry(name) for name in asked["paths"] if name in known]
        return 404, {"error": "no such entry"}


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Authorization") == f"Bearer {TOKEN}" or url.path.startswith("/lfs/"):
            status, content = self.server.answer(unquote(url.path), parse_qs(url.query), body)
        else:
            status, content = 401, {"error": "who are you?"}
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("ETag", f'"{hashlib.sha1(data).hexdigest()}"')
        self.send_header("X-Repo-Commit", self.server.sha)
        if content == {"error": "no such entry"}:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    do_GET = do_HEAD = do_POST = do_PUT = respond

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch, tmp_path):
    """No test here may look up another host, or see the user's token or caches."""
    import datasets
    from huggingface_hub import constants

    look_up = socket.getaddrinfo

    def local(host, *rest, **options):
        assert host == "127.0.0.1", host
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", local)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(datasets.config, "USE_PARQUET_EXPORT", False)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets-cache")


@pytest.fixture
def hub(monkeypatch):
    import datasets
    from huggingface_hub import constants

    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for module, name in (
            (constants, "ENDPOINT"),
            (constants, "HUGGINGFACE_CO_URL_TEMPLATE"),
            (datasets.config, "HF_ENDPOINT"),
            (datasets.config, "HUB_DATASETS_URL"),
        ):
            moved = re.sub(r"^https?://[^/]+", server.url, getattr(module, name))
            monkeypatch.setattr(module, name, moved)
        monkeypatch.setattr("msta.hub.transfer.RETRY_SECONDS", (0, 0, 0))
        yield server
        server.shutdown()
