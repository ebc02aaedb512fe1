"""`agentcore models`."""

import json

import pytest

ADDRESS = "http://127.0.0.1:9"  # Loopback, so that a request that the mock misses goes nowhere.
GIVEN = ("--option", f"base_url={ADDRESS}", "--option", "api_key=hunter2-key")
LISTS = {
    "openai": ("/models", {"data": [{"id": "small"}, {"id": "large"}]}),
    "together": ("/v1/models", [{"id": "small"}, {"id": "large"}]),
    "anthropic": ("/v1/models", {"data": [{"id": "small"}, {"id": "large"}]}),
    "gemini": ("/v1beta/models", {"models": [{"name": "models/small"}, {"name": "models/large"}]}),
}


@pytest.fixture(params=LISTS)
def prefix(request):
    if request.param == "gemini":
        pytest.importorskip("google.genai", reason="Google's SDK needs Python 3.11.")
    return request.param


def test_the_providers_and_the_default_are_listed_without_a_request(command, http_mock):
    result = command("models")
    assert {"echo:", "openai:", "ollama:"} < set(result.stdout.split())
    assert "Default: echo:" in result.stderr and not http_mock.calls


def test_a_provider_is_asked_for_its_models(command, http_mock, prefix):
    path, body = LISTS[prefix]
    http_mock.get(url__regex=rf"^{ADDRESS}.*{path}").respond(json=body)
    assert command("models", prefix, *GIVEN).stdout == f"{prefix}:large\n{prefix}:small\n"
    found = command("models", f"{prefix}:", "-q", "SMA", "--json", *GIVEN)
    assert json.loads(found.stdout) == {"spec": f"{prefix}:small"}


@pytest.mark.parametrize("status", [401, 307])
def test_a_refusal_is_one_line_without_the_key_and_no_redirect_is_followed(
    command, http_mock, prefix, status
):
    refusal = {"error": {"message": "Wrong key: hunter2-key"}}
    http_mock.get(url__startswith=ADDRESS).respond(status, json=refusal, headers={"location": "/elsewhere"})
    result = command("models", prefix, *GIVEN)
    assert (result.returncode, result.stderr.count("\n"), len(http_mock.calls)) == (1, 1, 1)
    assert "hunter2" not in result.stderr


def test_a_provider_that_has_no_list_says_so(command):
    assert "echo cannot list its models" in command("models", "echo").stderr
