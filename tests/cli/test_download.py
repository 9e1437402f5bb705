"""Against a server on loopback."""

import hashlib
import io
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from typer.testing import CliRunner

from captionbench.cli import app
from captionbench.core import transfer
from captionbench.project.downloads import PUBLIC_DATA
from data_folders import (
    CAPTIONS,
    NAMES,
    PAIRS,
    as_coco,
    captions_of,
    read,
    write_files,
    write_photos,
)


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, asked = self.server, self.headers.get("Range")
        server.requests.append((self.path[1:], asked))
        if self.path[1:] not in server.files:
            return self.send_error(404)
        content = server.files[self.path[1:]]
        start = int(asked[6:-1]) if asked and server.resumes else 0
        if start >= len(content):
            return self.send_error(416)
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        return self.wfile.write(content[start : server.breaks_at])


@pytest.fixture
def server(tmp_path, monkeypatch):
    write_photos(tmp_path / "originals", NAMES)
    monkeypatch.setattr(transfer, "PAUSES_S", (0,))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.resumes, server.breaks_at = [], True, None
        server.photos = {name: (tmp_path / "originals" / name).read_bytes() for name in NAMES}

        def publish(name, *archives):
            data = PUBLIC_DATA[name]
            server.files = {a.name: zipped(f) for a, f in zip(data.archives, archives, strict=True)}
            known = [
                replace(a, size=len(content), md5=hashlib.md5(content).hexdigest())
                for a, content in zip(data.archives, server.files.values(), strict=True)
            ]
            monkeypatch.setitem(PUBLIC_DATA, name, replace(data, archives=known))

        def download(name="flickr8k", *options):
            mirror = f"http://127.0.0.1:{server.server_port}"
            arguments = ["download", name, str(tmp_path / "data"), "--mirror", mirror, *options]
            return CliRunner().invoke(app, arguments, catch_exceptions=False)

        server.publish, server.download = publish, download
        photos = {f"Flicker8k_Dataset/{name}": data for name, data in server.photos.items()}
        tokens = "".join(f"{name}#0\t{text}\n" for name, text in PAIRS)
        publish("flickr8k", {**photos, "__MACOSX/._a": "x"}, {"Flickr8k.token.txt": tokens})
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_flickr8k_arrives_ready_to_use_and_only_once(server, tmp_path):
    result = server.download()
    assert result.exit_code == 0
    assert "non-commercial research" in result.stdout
    assert captions_of(read(tmp_path / "data")) == CAPTIONS
    assert not [*tmp_path.rglob("*.zip"), *tmp_path.rglob("__MACOSX")]
    assert (server.download().exit_code, len(server.requests)) == (0, 2)
    (tmp_path / "data/Flickr8k.token.txt").unlink()
    server.download()
    assert server.requests[2:] == [("Flickr8k_text.zip", None)]


def test_of_cocos_annotations_only_the_captions_are_unpacked(server, tmp_path):
    write_files(tmp_path, {"train.json": as_coco(NAMES[:6]), "val.json": as_coco(NAMES[6:])})
    halves = {"train": NAMES[:6], "val": NAMES[6:]}
    photos = [
        {f"{half}2017/{n}": server.photos[n] for n in names} for half, names in halves.items()
    ]
    texts = {
        f"annotations/captions_{h}2017.json": (tmp_path / f"{h}.json").read_text() for h in halves
    }
    server.publish("coco", *photos, {**texts, "annotations/instances_val2017.json": "{}"})
    assert "CC BY 4.0" in server.download("coco").stdout
    assert captions_of(read(tmp_path / "data")) == CAPTIONS
    assert not list(tmp_path.rglob("instances*"))


@pytest.mark.parametrize("resumes", [True, False])
def test_a_broken_download_goes_on_where_it_stopped(server, tmp_path, resumes):
    server.breaks_at, server.resumes = 1000, resumes
    result = server.download()
    assert result.exit_code == 1
    assert "closed early" in result.stderr
    server.breaks_at, server.requests = None, []
    assert server.download().exit_code == 0
    assert server.requests[0] == ("Flickr8k_Dataset.zip", "bytes=1000-")
    assert captions_of(read(tmp_path / "data")) == CAPTIONS


def test_a_file_with_another_checksum_is_not_unpacked(server, tmp_path):
    server.files["Flickr8k_Dataset.zip"] = zipped({"other.jpg": "x"})
    result = server.download()
    assert result.exit_code == 1
    assert "MD5 checksum" in result.stderr
    assert not [*tmp_path.rglob("other.jpg"), *tmp_path.rglob("*.partial")]
    assert server.download("flickr8k", "--no-verify").exit_code == 0
    assert (tmp_path / "data/other.jpg").is_file()


def link():
    member = zipfile.ZipInfo("link")
    member.external_attr = 0o120777 << 16
    return member


@pytest.mark.parametrize(
    "name", ["../out.txt", "a\\..\\..\\out.txt", "/out.txt", "C:out.txt", link()]
)
def test_an_archive_that_leads_out_of_the_folder_is_refused_whole(server, tmp_path, name):
    server.publish("flickr8k", {"harmless.txt": "x", name: "x"}, {})
    assert "leads out of the folder" in server.download().stderr
    assert not list(tmp_path.rglob("*.txt"))


def test_a_users_file_is_never_overwritten(server, tmp_path):
    write_files(tmp_path / "data", {"Flickr8k.token.txt": "my corrections"})
    assert "Move it away first" in server.download().stderr
    assert (tmp_path / "data/Flickr8k.token.txt").read_text() == "my corrections"


def test_a_missing_file_and_a_misspelt_name_are_explained(server):
    server.files = {}
    assert "404" in server.download().stderr
    assert len(server.requests) == 1
    assert "Did you mean 'flickr8k'" in server.download("flicker8k").stderr


def test_the_help_names_every_data_set():
    assert ", ".join(PUBLIC_DATA) in CliRunner().invoke(app, ["download", "--help"]).stdout
