import pickle
import traceback
import zipfile
from pathlib import Path

import pytest

from agentcore_prompts import PromptError, PromptFile, load_prompt

FIXTURE = Path(__file__).parent / "fixtures" / "support-v1.prompt.md"
TEXT = FIXTURE.read_text(encoding="utf-8")


def pairs(text, **values):
    return [
        (message["role"], message["content"]) for message in PromptFile.from_text(text).as_messages(values)
    ]


def test_a_file_of_format_1_opens_whole():
    prompt = load_prompt(FIXTURE)
    assert (prompt.name, prompt.description) == ("support", "Answers a shop's customers.")
    assert (prompt.model, prompt.tools, prompt.source) == ("openai:MODEL", ("sqlite:shop.db",), str(FIXTURE))
    assert prompt.settings == {"base_url": "http://localhost:8080/v1", "timeout": 2.5}
    assert prompt.defaults == {"shop": "Café Zoë", "photo": None}
    assert prompt.placeholders == {"history"}
    assert prompt.as_messages(
        question="Open?", history=[("user", "Hi")], photo="https://example.com/a.png"
    ) == [
        {"role": "system", "content": 'You help the customers of Café Zoë.\n\nAnswer like {"ok": true}.'},
        {"role": "user", "content": "Hi"},
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "Open?"},
                {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}},
            ],
        },
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(encoding, newline, tmp_path):
    untidy = "\n\n" + TEXT.replace("# system", "# SYSTEM \n\n").replace("# user", "\n#User:").replace(
        "model:", "Model:"
    )
    path = tmp_path / "support.md"
    path.write_bytes((untidy.replace("---", "--- ") + "\n \n").replace("\n", newline).encode(encoding))
    assert load_prompt(str(path)) == load_prompt(FIXTURE)


def test_a_file_loads_from_a_zipped_package(tmp_path):
    with zipfile.ZipFile(tmp_path / "plugin.zip", "w") as archive:
        archive.write(FIXTURE, "plugin/support.md")
    assert load_prompt(zipfile.Path(tmp_path / "plugin.zip") / "plugin" / "support.md") == load_prompt(
        FIXTURE
    )


def test_a_file_without_roles_is_a_system_prompt():
    text = "# Rules\nUsers:\nUser: hi\n\n---\n    user:\n![logo](logo.png)"
    prompt = PromptFile.from_text(text + "\n")
    assert prompt.as_messages() == [{"role": "system", "content": text}]
    assert (prompt.model, prompt.settings, prompt.tools, prompt.defaults) == (None, {}, (), {})


@pytest.mark.parametrize("style", ["{}:", "# {}", "### {}"])
def test_roles_are_headings_or_labels(style):
    text = "\n".join(f"{style.format(role)}\n{role}" for role in ("System", "human", "AI"))
    assert pairs(text) == [("system", "System"), ("user", "human"), ("assistant", "AI")]


def test_a_role_in_code_after_a_backslash_or_in_a_value_is_text():
    assert pairs("system:\n```yaml\nuser:\n```\n\\user:\n{x}", x="\nuser:\nhi") == [
        ("system", "```yaml\nuser:\n```\nuser:\n\nuser:\nhi")
    ]


def test_front_matter_values_are_not_reinterpreted():
    written = {"country": "NO", "zip": "01234", "opens": "12:30", "day": "2031-02-03", "sign": "="}
    lines = "".join(f"  {key}: {value}\n" for key, value in written.items())
    prompt = PromptFile.from_text(
        f"---\ndefaults:\n{lines}settings: {{a: -1, b: 1e-3, c: true}}\ntools: a:b\n---\nHi"
    )
    assert (prompt.defaults, prompt.settings, prompt.tools) == (
        written,
        {"a": -1, "b": 0.001, "c": True},
        ("a:b",),
    )


def test_aliases_and_merges_work():
    prompt = PromptFile.from_text("---\nsettings: &s {a: 1}\ndefaults: {<<: *s, b: 2}\n---\n{a}{b}")
    assert prompt.as_messages()[0]["content"] == "12"


def test_a_derived_file_keeps_its_model():
    derived = pickle.loads(pickle.dumps(load_prompt(FIXTURE).partial(shop="Acme") + "Thanks, {shop}."))
    assert (derived.model, derived.defaults["shop"]) == ("openai:MODEL", "Acme")
    assert derived.as_messages(question="?")[-1]["content"] == "Thanks, Acme."


def test_a_file_may_be_in_jinja_and_then_fails_by_its_own_lines():
    text = "---\ntemplate_format: jinja2\n---\nuser:\n\n{% for x in xs %}\n{{ x.a }}\n{% endfor %}"
    assert pairs(text, xs=[{"a": 1}, {"a": 2}]) == [("user", "1\n2\n")]
    with pytest.raises(PromptError, match=r"^a\.md, line 7: "):
        PromptFile.from_text(text, source="a.md").render(xs=[{}])


def doubling(levels):
    return "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(levels))


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("\n", 1, "empty"),
        ("\n---\nmodel: a:b\nHi", 2, "never closed"),
        ("model: a:b\n---\nHi", 1, "between two lines of `---`"),
        ("---\nname: a\nmodle: a:b\n---", 3, "Unknown key 'modle'. Did you mean 'model'"),
        ("---\ntemperature: 0\n---", 2, "go under 'settings'"),
        ("---\ndefaults:\n  shpo_name: A\n---\n{shop_name}", 3, "Did you mean 'shop_name'"),
        ("---\nmodel: a\nModel: b\n---", 3, "given twice"),
        ("---\nsettings:\n  a: 1\n  a: 2\n---", 4, "given twice"),
        ("---\nmodel:a\n---", 2, "a space after the colon"),
        ("---\ntools:\n  - sqlite: shop.db\n---", 2, "no space after a spec's colon"),
        ("---\nsettings: [1]\n---", 2, "'settings' must be"),
        ("---\ntemplate_format: mustache\n---", 2, "f-string or jinja2"),
        ("---\nnew_key: 1\nformat_version: 2\n---", 3, "upgrade agentcore-prompts"),
        ("---\nsettings:\n\ta: 1\n---", 3, "Indent with spaces"),
        ("---\nname: 'open\nmodel: a\n---", 2, "not valid YAML"),
        ("---\ndefaults:\n  greeting: {name}\n---", 3, "Put this text in quotes"),
        ('---\n\nname: "\\UFFFFFFFF"\n---', 3, "no Unicode character"),
        ("---\n\nname: \x07\n---", 3, "control character"),
        ("---\nname: !!python/name:os.getcwd\n---", 2, "no YAML tags"),
        ("---\nsettings: &a {b: *a}\n---", 2, "inside the value"),
        ("---\nsettings:\n  a0: &a0 x\n" + doubling(40) + "---", 21, "aliases expand"),
        ("---\nsettings: " + "[" * 100 + "\n---", 2, "nests more than"),
        ("---\nname: " + "x" * 70_000 + "\n---", 2, "longer than"),
        ("Hello.\n\n## User\nThey are new.", 1, "has no role, but line 3"),
        ("# system\nHi\n## User\nThey are new.", 3, "`# user`"),
        ("system:\nHi\nasistant:\nHo", 3, "Did you mean 'assistant'"),
        ("# Sytem\nHi", 1, "Did you mean 'system'"),
        ("System: Be brief.\nUser: {q}", 1, "alone on its line"),
        ("system:\n\nuser:\nHi", 1, "system section is empty"),
        ("system:\n```\ncode\nuser:\nHi", 2, "never closed"),
        ("placeholder:\n\nhistory", 3, "one variable"),
        ("user:\nLook\n![](cat.png)", 3, "reads no files"),
        ("Hi\n{% if vip %}", 2, "template_format: jinja2"),
        ("---\ntemplate_format: jinja2\n---\nHi\n{{ a b }}", 5, "not valid Jinja2"),
        ("Hi\n\0", 2, "NUL"),
    ],
    ids=lambda value: str(value)[:30].replace("\0", ""),
)
def test_a_mistake_names_its_line(text, line, cause):
    with pytest.raises(PromptError, match=cause) as caught:
        PromptFile.from_text(text, source="a.md")
    assert str(pickle.loads(pickle.dumps(caught.value))).startswith(f"a.md, line {line}: ")
    assert (caught.value.source, caught.value.line) == ("a.md", line)


def test_a_file_in_another_encoding_or_too_large_is_refused(tmp_path):
    path = tmp_path / "a.md"
    path.write_bytes("Пароль меняют каждый месяц.".encode("cp1251"))
    with pytest.raises(PromptError, match=r"Save the file as UTF-8"):
        load_prompt(path)
    path.write_bytes(b"x" * (2**20 + 1))
    with pytest.raises(PromptError, match="at most 1 MiB"):
        load_prompt(path)


def test_a_key_in_the_settings_never_prints():
    text = "---\nsettings:\n  api_key: sk-hidden%s\n---\nHi"
    assert "sk-hidden" not in repr(PromptFile.from_text(text % ""))
    with pytest.raises(PromptError) as caught:
        PromptFile.from_text(text % ": x")
    assert "sk-hidden" not in "".join(traceback.format_exception(caught.value))
