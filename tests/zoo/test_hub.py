"""Published models, from a server on the loopback interface."""

import hashlib
import http.server
import json
import threading
import types
from pathlib import Path

import keras
import pytest
from huggingface_hub import constants

from keras_pointkan import PointKANError, models, predict, train, zoo
from keras_pointkan.utils.filesystem import get_cache_directory
from keras_pointkan.zoo import hub
from tests.support import EXAMPLES, FORMAT_1, TABLE, assert_same_weights, run_pointkan

HUB_PATH = "/ada/shapes/resolve/main/model.keras"


def serialize_model(model):
    model.save("temporary.keras")
    return Path("temporary.keras").read_bytes()


@pytest.fixture
def server(monkeypatch):
    """Serve `files` by path with the hub's headers, and record each GET in `downloads`."""
    state = types.SimpleNamespace(files={}, downloads=[])

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            content = state.files.get(self.path.partition("?")[0])
            self.send_response(404 if content is None else 200)
            digest = hashlib.sha1(content or b"").hexdigest()
            if content is None:
                code = "EntryNotFound" if self.path.startswith("/ada/shapes/") else "RepoNotFound"
                self.send_header("X-Error-Code", code)
            self.send_header("ETag", f'"{digest}"')
            self.send_header("X-Repo-Commit", digest)
            self.send_header("Content-Length", str(len(content or b"")))
            self.end_headers()
            return content

        def do_GET(self):
            state.downloads.append(self.path)
            self.wfile.write(self.do_HEAD() or b"")

        def log_message(self, *arguments):
            pass

    http_server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=http_server.serve_forever, args=(0.01,), daemon=True).start()
    state.url = f"http://127.0.0.1:{http_server.server_port}"
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, state.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", state.url)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def publish_file(content, path="/model.keras"):
        state.files[path] = content
        return f"{state.url}{path}#sha256={hashlib.sha256(content).hexdigest()}"

    state.publish_file = publish_file
    yield state
    http_server.shutdown()
    http_server.server_close()


def test_url_is_downloaded_once_and_verified_on_each_load(server):
    model = models.build("pointnet-kan", 3, width=4)
    address = server.publish_file(serialize_model(model))
    assert_same_weights(zoo.load(address), model)
    path = zoo.locate(address)
    assert server.downloads == ["/model.keras"]
    path.write_bytes(b"corrupt cache entry")
    assert_same_weights(zoo.load(address), model)


def test_url_is_rejected_unless_download_is_verified(server, monkeypatch):
    address = server.publish_file(b"original")
    with pytest.raises(PointKANError, match="must end in #sha256="):
        zoo.load(address.partition("#")[0])
    assert not server.downloads
    server.publish_file(b"replaced")
    with pytest.raises(PointKANError, match="checksum"):
        zoo.load(address)
    with pytest.raises(PointKANError, match=r"//127[^?]*/gone: HTTP 404"):
        zoo.load(address.replace("/model.keras", "/gone?key=secret").replace("//", "//me:secret@"))
    monkeypatch.setattr(hub, "MAX_MODEL_BYTES", 3)
    with pytest.raises(PointKANError, match="the limit"):
        zoo.load(address)
    assert not [path for path in get_cache_directory().rglob("*") if path.is_file()]


def test_published_model_with_lambda_layer_is_rejected(server):
    model = models.build("pointnet-kan", 3, width=4)
    outputs = keras.layers.Lambda(lambda x: x)(model.output)
    with_lambda = models.PointCloudModel(model.input, outputs)
    with_lambda.card = model.card
    with pytest.raises(PointKANError, match=r"Cannot load.*Lambda"):
        zoo.load(server.publish_file(serialize_model(with_lambda)))


def test_hub_model_is_updated_online_and_cached_offline(server, monkeypatch):
    old = models.build("pointnet-kan", 3, width=4)
    new = models.build("pointnet-kan", 4, width=4)
    server.publish_file(serialize_model(old), HUB_PATH)
    assert zoo.card("hf://ada/shapes").num_classes == zoo.card("hf://ada/shapes/").num_classes == 3
    assert server.downloads == [HUB_PATH]
    server.publish_file(serialize_model(old), "/ada/shapes/resolve/v1/small/old.keras")
    server.publish_file(serialize_model(new), HUB_PATH)
    assert_same_weights(zoo.load("hf://ada/shapes"), new)
    assert_same_weights(zoo.load("hf://ada/shapes@v1/small/old.keras"), old)
    for address, cause in {
        "hf://ada/other": "no such repository",
        "hf://ada/shapes/large": "it has no large/model.keras",
        "hf://ada": "OWNER/REPO",
        "hf://ada/shapes/../x": "OWNER/REPO",
    }.items():
        with pytest.raises(PointKANError, match=cause):
            zoo.load(address)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert_same_weights(zoo.load("hf://ada/shapes"), new)


def test_hub_segmenter_downloads_its_category_classifier_if_published(server):
    server.publish_file((FORMAT_1 / "finished/model.keras").read_bytes(), HUB_PATH)
    assert zoo.card("hf://ada/shapes").auxiliary_classifier == "categories"
    server.publish_file(b"classifier", HUB_PATH.replace("model", "categories/model"))
    assert zoo.card("hf://ada/shapes").up == "y"
    classifier_path = zoo.locate("hf://ada/shapes").parent / "categories/model.keras"
    assert classifier_path.read_bytes() == b"classifier"


def test_workflows_and_commands_accept_urls_and_hub_addresses(server, tmp_path):
    address = server.publish_file(zoo.locate("pointnet_kan_n4").read_bytes(), HUB_PATH)
    assert predict(TABLE, address, up="y")[0].label == "table"
    run = train("hf://ada/shapes", "shapes", epochs=1, points=8)
    assert "MODEL" in run.model.card.training["command"]
    path = EXAMPLES / "chair.ply"
    result = run_pointkan(
        *("predict", path, "--model", "hf://ada/shapes", "--up", "y", "--json"),
        *("--backend", "torch"),
        HF_ENDPOINT=server.url,
        HF_HUB_OFFLINE="0",
        POINTKAN_HOME=str(tmp_path / "empty_cache"),
    )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["file"] == str(path)
