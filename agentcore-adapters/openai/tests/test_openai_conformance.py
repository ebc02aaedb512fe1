"""Both APIs pass the conformance suite, and the manual's examples run."""

import subprocess
import sys
from pathlib import Path

import pytest

from agentcore import Source
from agentcore.testing import ModelSuite
from agentcore_openai import OpenAIModel


class TestOpenAI(ModelSuite):
    @pytest.fixture(params=["chat", "responses"])
    def model(self, request, provider):
        return OpenAIModel("small", api=request.param, capabilities=OpenAIModel.preset.capabilities)

    @pytest.fixture
    def arrange(self, provider):
        return provider.replies

    @pytest.fixture
    def decode_last_request(self, provider):
        return provider.decode_last_request


def test_the_manuals_examples_run(run_page, provider, monkeypatch, capsys):
    monkeypatch.setenv("ACME_BASE_URL", provider.base_url)
    provider.replies("Rain.", Source("https://example.com/oslo")).replies('{"city": "Oslo"}')
    provider.sends({"data": [{"embedding": [1.0]}]}).replies("Hello").replies("Hello")
    run_page(Path(__file__).parent.parent / "README.md")
    assert capsys.readouterr().out.splitlines() == ["Rain. ['https://example.com/oslo']", '{"city": "Oslo"}']
    assert len(provider.requests) == 5


def test_listing_the_plugin_imports_no_sdk():
    program = "import sys, agentcore; agentcore.default_registry.models.require('groq'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "agentcore_openai" in modules
    assert "openai" not in modules
