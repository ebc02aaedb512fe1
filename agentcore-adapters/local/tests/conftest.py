import os
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from agentcore import UnavailableError
from agentcore_local import LocalEmbedder, LocalModel

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def converted(model, cache):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AGENTCORE_CACHE", str(cache))
        try:
            model.load()
        except UnavailableError as error:
            if os.environ.get("CI") == "true":
                raise
            pytest.skip(str(error))
    [file] = cache.glob("*/*.gguf")
    return file


@pytest.fixture(scope="session")
def gguf_file(tmp_path_factory):
    """The test model, fetched from the hub. One conversion serves every worker, and the root's tests."""
    own = tmp_path_factory.getbasetemp()
    run = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    return converted(LocalModel(REPOSITORY, threads=1), run / "chat-model")


@pytest.fixture(scope="session")
def embedding_file(tmp_path_factory):
    """The default embedding model, fetched from the hub and converted."""
    return converted(LocalEmbedder(threads=1), tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def model(gguf_file):
    return LocalModel(gguf_file, threads=1, temperature=0, context_size=1024)


@pytest.fixture
def safetensors_folder(gguf_file, tmp_path):
    """The test model as it is published. Its files are links: replace one, never write to it."""
    folder = tmp_path / "my model"
    folder.mkdir()
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        (folder / name).symlink_to(Path(hf_hub_download(REPOSITORY, name, local_files_only=True)))
    return folder


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTCORE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("AGENTCORE_LOCAL_THREADS", "1")
    return tmp_path / "cache"


@pytest.fixture
def run_python():
    def run(program, *arguments):
        program = f"import sys, agentcore\nfrom agentcore_local import LocalModel\n{program}"
        command = [sys.executable, "-c", program, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=200)

    return run
