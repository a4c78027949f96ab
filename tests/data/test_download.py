"""Downloads, from a server on the loopback interface."""

import dataclasses
import hashlib
import http.server
import shutil
import threading
import zipfile
from pathlib import Path

import pytest

from keras_pointkan import PointKANError, data
from keras_pointkan.data import download
from keras_pointkan.progress import Progress
from keras_pointkan.utils.filesystem import get_cache_directory


@pytest.fixture
def set_mirrors(modelnet, monkeypatch):
    """A function that sets ModelNet40's URL paths, and returns the log of requested paths."""
    content = Path(shutil.make_archive("a", "zip", modelnet.parent)).read_bytes()
    requested_paths = []
    test_finished = threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requested_paths.append(self.path[1:])
            self.send_response(404 if self.path == "/missing" else 200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            if self.path == "/stalled":
                test_finished.wait(30)
            bodies = {"/valid": content, "/truncated": content[:999], "/corrupt": content[::-1]}
            self.wfile.write(bodies.get(self.path, b""))

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def set_paths(*paths):
        urls = tuple(f"http://127.0.0.1:{server.server_port}/{path}" for path in paths)
        archive = download.Archive(urls, hashlib.sha256(content).hexdigest(), len(content))
        spec = dataclasses.replace(data.DATASETS["modelnet40"], archive=archive)
        monkeypatch.setitem(data.DATASETS, "modelnet40", spec)
        return requested_paths

    yield set_paths
    test_finished.set()
    server.shutdown()
    server.server_close()


def test_load_falls_back_to_next_mirror_and_downloads_once(set_mirrors):
    class ByteCounter(Progress):
        byte_count = 0

        def advance(self, count, detail=""):
            self.byte_count += count

    requested_paths = set_mirrors("missing", "valid", "unused")
    counter = ByteCounter()
    assert len(data.load("modelnet40", "train", progress=counter)) == 33
    assert len(data.load("modelnet40", "test")) == 37
    assert requested_paths == ["missing", "valid"]
    assert counter.byte_count >= data.DATASETS["modelnet40"].archive.size


def test_failed_download_reports_each_mirror_and_leaves_no_files(set_mirrors, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 2)
    set_mirrors("missing", "truncated", "corrupt", "stalled")
    pattern = r"(?s)missing: HTTP 404.*truncated: .*wrong checksum.*stalled: .*`data_dir`"
    with pytest.raises(PointKANError, match=pattern):
        data.load("modelnet40", "train")
    remaining = {path.name for path in get_cache_directory().rglob("*")}
    assert remaining <= {"datasets", "modelnet40.lock"}
    set_mirrors("valid")
    assert len(data.load("modelnet40", "train")) == 33


def test_extraction_rejects_path_traversal(tmp_path):
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("inside.txt", "")
        archive.writestr("../outside.txt", "")
    with pytest.raises(PointKANError, match=r"outside\.txt', outside its directory"):
        download._extract_archive("modelnet40", Path("a.zip"), tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]
