"""Just enough of the Hub's HTTP interface, on loopback, for the real client to push and download."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_mock_token"
COMMIT, CONVERTED = "c" * 40, "d" * 40
DATE = "2025-01-01T00:00:00.000Z"


class MockHub(ThreadingHTTPServer):
    """Every request needs `TOKEN`. Repositories have the revisions `main` and `v1`, with the same files.

    `converted` holds the files of a repository's pull request from the Hub's converter. While `stalls` is set, no
    request is answered.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.converted, self.private, self.paths = {}, {}, {}, []
        self.stalls, self.closed = False, threading.Event()
        self.environment = {"HF_ENDPOINT": self.url, "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_XET": "1"}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    commit = COMMIT

    def log_message(self, *_):
        pass

    def reply(self, body, status=200, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "X-Repo-Commit": self.commit, **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path).replace("refs/pr/1", CONVERTED)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.paths.append(path)
        if hub.stalls:
            return hub.closed.wait()
        if path == "/api/validate-yaml":
            return self.reply({})
        if self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self.reply({"error": "Invalid credentials"}, 401)
        if path == "/api/repos/create":
            asked = json.loads(body)
            repo = f"{asked['organization']}/{asked['name']}"
            hub.files.setdefault(repo, {})
            hub.private.setdefault(repo, asked.get("private") or asked.get("visibility") == "private")
            return self.reply({"url": f"{hub.url}/{repo}"})
        match = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)(?:/(\w+)(?:/([^/]+)(?:/(.*))?)?)?", path)
        if not match or match[1] not in hub.files:
            return self.reply({}, 404, X_Error_Code="RepoNotFound")
        repo, action, revision, name = match.groups()
        if revision == CONVERTED:
            self.commit = CONVERTED
            return self.serve_repo(repo, hub.files[repo] | hub.converted[repo], action, name, body)
        if revision not in (None, "main", "v1", COMMIT):
            return self.reply({}, 404, X_Error_Code="RevisionNotFound")
        return self.serve_repo(repo, hub.files[repo], action, name, body)

    do_HEAD = do_POST = do_GET

    def serve_repo(self, repo, files, action, name, body):
        if action == "preupload":
            asked = json.loads(body)["files"]
            return self.reply(
                {"files": [{"path": f["path"], "uploadMode": "regular", "shouldIgnore": False} for f in asked]}
            )
        if action == "commit":
            added = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
            files.update({file["path"]: base64.b64decode(file["content"]) for file in added})
            return self.reply({"commitOid": COMMIT, "commitUrl": f"{self.server.url}/{repo}/commit/{COMMIT}"})
        if action == "commits":
            entry = {"authors": [], "date": DATE, "title": "", "message": ""}
            return self.reply([entry | {"id": commit} for commit in dict.fromkeys([self.commit, COMMIT])])
        if action == "discussions":
            request = {"title": "Adding `safetensors` variant of this model", "num": 1, "status": "open"}
            request |= {"author": {"name": "SFconvertbot"}, "isPullRequest": True, "createdAt": DATE}
            found = [request | {"repo": {"name": repo, "type": "model"}}] if repo in self.server.converted else []
            return self.reply({"discussions": found, "count": len(found), "start": 0})
        if action == "resolve" and name in files:
            return self.reply(files[name], ETag=f'"{hashlib.sha1(files[name]).hexdigest()}"')
        if action == "tree":
            listed = [path for path in files if path.startswith(f"{name}/" if name else "")]
            return self.reply(
                [
                    {"type": "file", "path": p, "size": len(files[p]), "oid": hashlib.sha1(files[p]).hexdigest()}
                    for p in listed
                ]
            )
        if action in (None, "revision"):
            return self.reply(
                {
                    "id": repo,
                    "sha": self.commit,
                    "private": self.server.private.get(repo, False),
                    "siblings": [{"rfilename": path} for path in files],
                }
            )
        return self.reply({}, 404, X_Error_Code="EntryNotFound")
