"""The causes of failed downloads, against a server on the loopback interface."""

import hashlib
import http.server
import threading

import pytest
from huggingface_hub import constants

from keras_pointkan import PointKANError
from keras_pointkan.data import download
from keras_pointkan.utils.filesystem import get_cache_directory
from keras_pointkan.zoo import hub

CONTENT = bytes(2000)
CHECKSUM = f"#sha256={hashlib.sha256(CONTENT).hexdigest()}"


@pytest.fixture
def server_url(monkeypatch):
    """The address of a server whose response depends on a keyword in the path."""
    finished = threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            if "stalled" in self.path:
                finished.wait(30)
            is_wrong_revision = "pull" in self.path and "/refs%2Fpr%2F1/" not in self.path
            is_refused = is_wrong_revision or "forbidden" in self.path or "gated" in self.path
            self.send_response(403 if is_refused else 200)
            if "gated" in self.path:
                self.send_header("X-Error-Code", "GatedRepo")
            self.send_header("ETag", '"0"')
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(CONTENT[:100] if "truncated" in self.path else CONTENT)

        def log_message(self, *arguments):
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield url
    finished.set()
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("{url}/stalled" + CHECKSUM, "timed out"),
        ("{url}/truncated" + CHECKSUM, "cut short"),
        ("{url}/forbidden" + CHECKSUM, "403 Forbidden"),
        ("hf://owner/forbidden", "403 Forbidden"),
        ("hf://owner/gated", "is gated"),
    ],
)
def test_error_names_the_cause(server_url, address, cause, monkeypatch):
    if "stalled" in address:
        monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.3)
    with pytest.raises(PointKANError, match=cause):
        hub.fetch_model(address.format(url=server_url), "model.keras")


@pytest.mark.parametrize("revision", ["refs/pr/1", "refs%2Fpr%2F1"])
def test_hub_address_takes_a_pull_request(server_url, revision):
    assert hub.fetch_model(f"hf://owner/pull@{revision}", "model.keras").read_bytes() == CONTENT


@pytest.mark.parametrize("address", ["{url}/model" + CHECKSUM, "hf://owner/model"])
def test_download_works_with_an_unwritable_cache(server_url, address):
    get_cache_directory().touch()
    assert hub.fetch_model(address.format(url=server_url), "model.keras").read_bytes() == CONTENT
