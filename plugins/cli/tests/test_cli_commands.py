import pytest

SDKS = {"openai", "xllamacpp", "huggingface_hub", "sqlite_utils"}


@pytest.mark.parametrize("arguments", [["--help"], ["chat", "--help"], ["threads", "--help"], ["plugins"]])
def test_help_and_listing_import_no_sdk(run, monkeypatch, arguments):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    result = run(*arguments)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert (result.returncode, imported & SDKS) == (0, set())
    assert "argparse" in imported


def test_a_plugin_adds_a_command(run):
    assert "Greet someone, 100% of the time." in run("--help").stdout
    result = run("greet", "--ada")
    assert (result.stdout, result.returncode) == ("Hello, --ada\n", 7)


def test_a_broken_plugin_breaks_only_itself_and_shows_why(run, install):
    install("wreck", "raise RuntimeError('No driver.')")
    listing = run("plugins").stdout
    assert "echo 1.0\n  models: echo\n  tools: bank\n  commands: greet\n" in listing
    assert "wreck 1.0\n  broken: RuntimeError: No driver.\n" in listing
    assert run("chat", "hi").stdout == "hi\n"
    assert "No driver." in run("wreck").stderr


def test_an_unknown_command_lists_the_known_ones(run):
    result = run("cht")
    assert result.returncode == 2
    assert "greet" in result.stderr
