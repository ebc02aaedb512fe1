"""The real hub client, against a hub of our own. It reads its settings on import, so it gets a process."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

ASK = """
for source in sys.argv[1:]:
    try:
        model = LocalModel(source, temperature=0, max_tokens=6)
        print(model.invoke("What is the capital of France?").content)
    except agentcore.ModelError as error:
        print(f"{type(error).__name__}: {error}")
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(path := urlsplit(self.path).path)
        name = path.removeprefix("/acme/tiny/resolve/main/")
        if path == "/api/models/acme/tiny":
            files = [{"rfilename": name} for name in self.server.files]
            self.reply(200, json.dumps({"id": "acme/tiny", "siblings": files}).encode())
        elif name in self.server.files:
            self.server.downloads += [name] if self.command == "GET" else []
            etag = hashlib.sha1(name.encode()).hexdigest()
            self.reply(200, self.server.files[name], {"ETag": etag, "X-Repo-Commit": "c" * 40})
        else:
            self.reply(404, b"", {"X-Error-Code": "GatedRepo" if "gated" in path else "RepoNotFound"})

    do_HEAD = do_GET

    def reply(self, status, body, headers=None):
        self.send_response(status)
        for header, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(header, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.requests, server.downloads = {}, [], []
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for variable in ("HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_HUB_DISABLE_PROGRESS_BARS", "HF_TOKEN"):
            monkeypatch.delenv(variable, raising=False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_gguf_is_downloaded_with_a_progress_bar_and_then_needs_no_hub(gguf_file, hub, run_python):
    hub.files = {"tiny-f16.gguf": b"", "tiny-Q4_K_M.gguf": gguf_file.read_bytes(), "mmproj-Q4_K_M.gguf": b""}
    first = run_python(ASK, "acme/tiny")
    assert first.stdout == "The capital of France is Paris\n"
    assert "100%" in first.stderr
    assert hub.downloads == ["tiny-Q4_K_M.gguf"]

    hub.requests.clear()
    second = run_python(ASK, "acme/tiny")
    assert (second.stdout, second.stderr, hub.requests) == (first.stdout, "", [])


def test_a_conversion_needs_neither_the_hub_nor_its_source(gguf_file, hub, run_python, monkeypatch):
    monkeypatch.setenv("AGENTCORE_CACHE", str(gguf_file.parents[1]))
    result = run_python(ASK, "HuggingFaceTB/SmolLM2-135M-Instruct")
    assert (result.stdout, result.stderr, hub.requests) == ("The capital of France is Paris\n", "", [])


def test_a_file_is_chosen_by_name_or_quantization(hub, run_python):
    shards = [f"big/tiny-Q8_0-0000{number}-of-00002.gguf" for number in (1, 2)]
    hub.files = dict.fromkeys(["tiny-bf16.gguf", "tiny-f16.gguf", "tiny-f32.gguf", *shards[::-1]], b"junk")
    errors = run_python(ASK, "acme/tiny/tiny-f32.gguf", "acme/tiny:F16", "acme/tiny:q8_0").stdout.splitlines()
    assert hub.downloads == ["tiny-f32.gguf", "tiny-f16.gguf", *shards]
    for name, error in zip(hub.downloads[:3], errors, strict=True):
        assert f"{name} is not a GGUF file" in error


def test_another_family_is_refused_before_its_weights_are_downloaded(hub, run_python):
    hub.files = dict.fromkeys(["tokenizer.json", "tokenizer_config.json", "model.safetensors"], b"{}")
    hub.files["config.json"] = b'{"model_type": "qwen2"}'
    assert "search huggingface.co for 'tiny GGUF'" in run_python(ASK, "acme/tiny").stdout
    assert hub.downloads == ["config.json"]


def test_what_the_hub_refuses_is_one_clear_error(hub, run_python):
    hub.files = {"tiny.gguf": b""}
    file, repository, gated = run_python(
        ASK, "acme/tiny/typo.gguf", "acme/typo", "acme/gated"
    ).stdout.splitlines()
    assert file == "ModelError: acme/tiny has no GGUF file for 'typo.gguf'. It has tiny.gguf."
    assert repository.startswith("ModelError: acme/typo is neither a path here nor a repository")
    assert gated.startswith("AuthenticationError: acme/gated is gated.")


def test_a_hub_that_is_down_is_one_clear_error(hub, run_python):
    hub.shutdown()
    hub.server_close()
    result = run_python(ASK, "acme/tiny")
    assert result.stdout.startswith("UnavailableError: acme/tiny could not be downloaded")
    assert result.stderr == ""
