"""As much of Hugging Face's hub as its client needs, on loopback, with a cache of its own."""

import hashlib
import json
import re
import shutil
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from huggingface_hub import constants, hf_api


class Hub:
    """It has one repository. Without `has_api` it only serves files, as a mirror may."""

    def __init__(self, cache):
        self.cache, self.commits, self.requests, self.has_api = cache, {}, [], True

    def publish(self, folder):
        files = {file.name: file.read_bytes() for file in folder.iterdir()}
        commit = digest(repr([len(self.commits), files]).encode())
        self.commits[commit] = files
        return commit

    def clear_cache(self):
        shutil.rmtree(self.cache)

    def answer(self, path):
        """The status, the headers and the body."""
        newest = list(self.commits)[-1]
        found = re.fullmatch(
            r"(/api/models)?/org/tiny(?:/(resolve|tree|revision|commits)/([^/]+)/?(.*))?", path
        )
        api, verb, revision, name = found.groups() if found else (None,) * 4
        if not found or (api and not self.has_api):
            return 403, {}, b""
        commit = newest if revision in (None, "main") else revision
        if (files := self.commits.get(commit)) is None:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        headers = {"X-Repo-Commit": commit}
        if name and name not in files:
            return 404, headers | {"X-Error-Code": "EntryNotFound"}, b""
        if verb == "resolve":
            return 200, headers | {"ETag": f'"{digest(files[name])}"'}, files[name]
        about = {"authors": [], "date": "2026-01-01T00:00:00.000Z", "title": "", "message": ""}
        content = {
            "tree": [
                {"type": "file", "path": name, "size": len(file), "oid": digest(file)}
                for name, file in files.items()
            ],
            "commits": [{"id": one, **about} for one in reversed(self.commits)],
        }.get(verb, {"id": "org/tiny", "sha": commit})
        return 200, {}, json.dumps(content).encode()


def digest(content):
    return hashlib.sha256(content).hexdigest()[:40]


@contextmanager
def serving(cache):
    hub = Hub(cache)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            hub.requests.append(self.path)
            status, headers, body = hub.answer(self.path.partition("?")[0])
            self.send_response(status)
            for header in {**headers, "Content-Length": len(body)}.items():
                self.send_header(*header)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        def do_HEAD(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        patch.setattr(constants, "ENDPOINT", address)
        patch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        patch.setattr(constants, "HF_HUB_CACHE", str(cache))
        patch.setattr(constants, "HF_HUB_OFFLINE", False)
        patch.setattr(hf_api.api, "endpoint", address)
        patch.setattr("transformers.utils.hub._hf_api", None, raising=False)
        patch.setenv("NO_PROXY", "127.0.0.1")
        yield hub
        server.shutdown()
