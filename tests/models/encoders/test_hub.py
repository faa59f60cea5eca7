"""Hugging Face's real client, against a loopback server that answers as the hub does."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from huggingface_hub import constants
from support.encoders import TINY_VIT, write_timm, write_tiny_vit

import styleaugmix as sam


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        repository, _, file = self.path[1:].partition("/resolve/main/")
        path, body, headers = self.server.folder / repository / file, b"", {"X-Repo-Commit": "a" * 40}
        self.server.asked.append(file)
        if repository == "paige-ai/Virchow2":
            status, headers = 401, {"X-Error-Code": "GatedRepo"}
        elif not path.parent.exists():
            status, headers = 401, {"X-Error-Code": "RepoNotFound"}
        elif path.exists():
            status, body = 200, path.read_bytes()
            headers["ETag"] = hashlib.sha256(body).hexdigest()
        else:
            status, headers = 404, {} if self.server.is_mirror else headers | {"X-Error-Code": "EntryNotFound"}
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.asked, server.is_mirror = tmp_path / "hub", [], False
        address = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("is_mirror", [False, True])
def test_a_model_is_fetched_once_and_then_loads_offline(hub, is_mirror, batch, monkeypatch):
    hub.is_mirror = is_mirror
    expected = sam.Encoder.load(write_tiny_vit(hub.folder / "timm" / "test_vit.r160_in1k"))(batch)
    assert torch.equal(sam.Encoder.load("timm/test_vit.r160_in1k")(batch), expected)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hub.asked.clear()
    for source in ("timm/test_vit.r160_in1k", "hf-hub:timm/test_vit.r160_in1k", "test_vit", "test_vit.r160_in1k"):
        assert torch.equal(sam.Encoder.load(source)(batch), expected)
    assert not hub.asked
    with pytest.raises(sam.InputError, match="Check the connection"):
        sam.Encoder.load("phikon-v2")


def test_a_known_repository_gets_its_recipe_however_it_is_named(hub, tmp_path):
    write_timm(hub.folder / "MahmoodLab" / "UNI", unstated={"init_values": 1e-5}, **TINY_VIT)
    for source in ("uni", "hf-hub:MahmoodLab/UNI", tmp_path / "cache/models--MahmoodLab--UNI/snapshots" / ("a" * 40)):
        assert sam.Encoder.load(source).description.mean == (0.485, 0.456, 0.406)


def test_refusals_say_how_to_get_the_model(hub):
    with pytest.raises(sam.InputError, match=r"gated.*huggingface.co/paige-ai/Virchow2.*hf auth login"):
        sam.Encoder.load("virchow2")
    with pytest.raises(sam.InputError, match="Check the name"):
        sam.Encoder.load("nobody/nothing")
    folder = write_tiny_vit(hub.folder / "MahmoodLab" / "UNI")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(sam.InputError, match=r"download the files of MahmoodLab/UNI into \./uni"):
        sam.Encoder.load("uni")
    assert "pytorch_model.bin" not in hub.asked
