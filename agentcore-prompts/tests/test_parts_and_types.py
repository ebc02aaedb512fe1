"""Our own prompt files include shared parts, and declare their variables' types and their output."""

import zipfile

import pytest

from agentcore_prompts import PromptError, PromptFile, load_prompt


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder / next(iter(files))


def test_a_part_has_roles_variables_and_parts_and_is_read_anew(tmp_path):
    main = write(
        tmp_path,
        {
            "a.md": "# system\n{> parts/tone.md}\n\\{> text.md}\n{> shots.md}",
            "parts/tone.md": "Be {tone}.\r\n",
            "shots.md": "# user\n{> parts/tone.md}\n",
        },
    )
    before = load_prompt(main)
    write(tmp_path, {"parts/tone.md": "Stay {tone}."})
    assert before.format(tone="calm") == "SYSTEM:\nBe calm.\n{> text.md}\n\nUSER:\nBe calm."
    assert load_prompt(main).format(tone="{> a.md}").endswith("USER:\nStay {> a.md}.")


def test_a_part_is_found_in_a_zipped_package(tmp_path):
    with zipfile.ZipFile(tmp_path / "plugin.zip", "w") as archive:
        archive.writestr("plugin/a.md", "{> b.md}")
        archive.writestr("plugin/b.md", "Hi")
    assert load_prompt(zipfile.Path(tmp_path / "plugin.zip") / "plugin" / "a.md").format() == "SYSTEM:\nHi"


def test_a_mistake_in_a_part_names_that_file_and_line(tmp_path):
    files = {"a.md": "---\ntemplate_format: jinja2\n---\nHi\n{> b.md}\nBye", "b.md": "One\n{{ a b }}"}
    with pytest.raises(PromptError, match=r"b\.md, line 2: This is not valid Jinja2"):
        load_prompt(write(tmp_path, files))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("../outside.md", "outside"),
        ("{folder}/outside.md", "outside"),
        ("link.md", "outside"),
        ("alias.md", "not hidden"),
        (".env", "not hidden"),
        ("prod.env", "ends in"),
        ("a.md", "includes itself"),
        ("none.md", "no file none.md"),
        ("0.md", "at most 1,000 parts"),
    ],
)
def test_a_part_is_a_plain_file_in_the_prompts_folder(tmp_path, name, cause):
    doubling = {f"in/{n}.md": f"{{> {n + 1}.md}}\n" * 2 for n in range(11)} | {"in/11.md": "Hi"}
    secrets = dict.fromkeys(["outside.md", "in/.env", "in/prod.env"], "sk-hidden")
    main = write(tmp_path, {"in/a.md": f"{{> {name.format(folder=tmp_path)}}}", **secrets, **doubling})
    (tmp_path / "in/link.md").symlink_to(tmp_path / "outside.md")
    (tmp_path / "in/alias.md").symlink_to(tmp_path / "in/.env")
    with pytest.raises(PromptError, match=cause):
        load_prompt(main)


def test_a_value_must_have_its_variables_type():
    prompt = PromptFile.from_text(
        "---\nvariables:\n  count: integer\n  tone: {enum: [dry, warm]}\n  version: string\n"
        "defaults: {tone: dry, version: 1.10}\n---\n{count:03d} {tone} {version}"
    )
    assert prompt.format(count=7) == prompt.format(count="7") == "SYSTEM:\n007 dry 1.10"
    with pytest.raises(PromptError, match=r"'count' must have `type: \"integer\"`") as caught:
        prompt.format(count="sk-hidden")
    assert "sk-hidden" not in str(caught.value)
    with pytest.raises(PromptError, match="'tone' must have `enum"):
        prompt.partial(tone="rude")


def test_an_output_schema_is_written_out_or_in_a_file(tmp_path):
    main = write(tmp_path, {"a.md": "---\noutput: a.json\n---\nHi", "a.json": '{"type": "integer"}'})
    written_out = PromptFile.from_text("---\noutput: {type: integer}\n---\nHi")
    assert load_prompt(main).output_schema == written_out.output_schema == {"type": "integer"}


@pytest.mark.parametrize(
    ("front", "line", "cause"),
    [
        ("variables:\n  n: int", 3, "The types are string"),
        ("variables:\n  m: integer", 3, "No message has the variable 'm'"),
        ("variables: {n: integer}\ndefaults:\n  n: many", 4, "'n' must have"),
        ("output: {city: string}", 2, "must be a JSON Schema"),
        ("output: a.json", 2, "Use load_prompt"),
    ],
)
def test_a_mistake_in_a_type_names_its_line(front, line, cause):
    with pytest.raises(PromptError, match=f"line {line}: .*{cause}"):
        PromptFile.from_text(f"---\n{front}\n---\n{{n}}")
