"""Skills are listed in the prompt, and load on demand from inside their folders."""

import os

import pytest

from agentcore import ChatAgent, ContextWindow, SettingError, ToolCall, ToolError, default_registry
from agentcore.testing import MockModel
from agentcore_skills import skills

REFUNDS = "---\nname: refunds\ndescription: Handle a café's returns.\n---\n# Refunds\n\nAsk first.\n"
LISTED = "- refunds: Handle a café's returns."


@pytest.fixture
def root(tmp_path):
    return tmp_path / "skills"


@pytest.fixture
def write(root):
    def write(path, content):
        file = root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    return write


def listed(toolset):
    return toolset.instructions[0].splitlines()[1:]


def run(toolset, tool_name, **arguments):
    tool = toolset.get(tool_name)
    return tool.run(tool.parse(arguments))


def test_a_loaded_skill_outlasts_the_window_and_leaves_the_prompt_as_it_was(root, write):
    write("refunds/SKILL.md", REFUNDS)
    model = MockModel([ToolCall(id="1", name="load_skill", args={"name": "refunds"}), *["Yes."] * 9])
    agent = ChatAgent(model, tools=[f"skills:{root}"], window=ContextWindow(1200))
    for _ in range(9):
        agent.chat("Chatter. " * 50, thread="t")

    [prompt] = {request.messages[0].text for request in model.requests}
    assert prompt.endswith(LISTED)
    last = [message.text for message in model.requests[-1].messages]
    assert len(last) < 15
    assert "# Refunds\n\nAsk first." in last


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("pdf-2", "description: Fill in PDF forms."),
        ("no", "description: 1.10"),
        ("2024", "description: 'It''s quoted: twice'"),
        ("报告", 'description: "Tabs\\tand <tags> & more"'),
        ("folded", "description: >-\n  Two lines\n  in one."),
        ("literal", "description: |\n  Two\n\n  paragraphs."),
        ("plain", "description: It goes on\n  below. # A comment."),
        ("a" * 64, f"description: {'x' * 1024}"),
        (
            "full",
            "description: All.\nlicense: MIT\nallowed-tools: Bash(git:*) Read\nmetadata:\n  version: 1.0",
        ),
    ],
)
def test_a_valid_skill_reads_as_the_reference_reads_it(root, write, name, fields):
    reference = pytest.importorskip("skills_ref", reason="It needs Python 3.11.")
    folder = write(f"{name}/SKILL.md", f"---\nname: {name}\n{fields}\n---\nAbove\n---\nBelow").parent
    assert reference.validate(folder) == []
    expected = reference.read_properties(folder)

    toolset = skills(root)
    assert listed(toolset) == [f"- {expected.name}: {' '.join(expected.description.split())}"]
    assert run(toolset, "load_skill", name=name) == "Above\n---\nBelow"


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("refunds/SKILL.md", REFUNDS.replace("\n", "\r\n").encode("utf-8-sig")),
        ("refunds/SKILL.md", REFUNDS.encode("utf-16")),
        ("refunds/skill.MD", "\n" + REFUNDS.replace("---", "--- ")),
        ("refunds/SKILL.md", REFUNDS.replace("name: refunds\n", "")),
        ("refunds/SKILL.md", REFUNDS.replace("description: ", "Description:")),
        ("refunds/SKILL.md", REFUNDS.replace("name:", "argument-hint: [order] [why]\ntags: [a, b]\nname:")),
        ("shop/money/Refunds v2/SKILL.md", REFUNDS),
        ("SKILL.md", REFUNDS),
    ],
)
def test_a_skill_as_people_write_it_reads_like_a_clean_one(root, write, path, content):
    write(path, content)
    toolset = skills(root)
    assert listed(toolset) == [LISTED]
    assert run(toolset, "load_skill", name="Refunds") == "# Refunds\n\nAsk first."


@pytest.mark.parametrize("text", ['Use when: a user says "refund"', "[Beta] Refunds", '"Fast" refunds'])
def test_a_description_needs_no_quotes(root, write, text):
    write("refunds/SKILL.md", f"---\nname: refunds\ndescription: {text}\n---\nAsk.")
    assert listed(skills(root)) == [f"- refunds: {text}"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("# No front matter", "between two lines of ---"),
        ("---\nname: other\n---\nText", "no description"),
        ("---\nname: other\n\tdescription\n- x\n---\n", "not YAML, near line"),
        ("---\nJust words\n---\n", "must have lines such as"),
        (f"---\ndescription:\n{'- ' * 5000}x\n---\n", "not YAML"),
        (REFUNDS.encode() + b"\x81", "not text in UTF-8"),
        (REFUNDS, "has the same name"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_skill_is_named_and_harms_no_other(root, write, caplog, content, reason):
    write("refunds/SKILL.md", REFUNDS)
    write("wrong/SKILL.md", content)
    assert listed(skills(root)) == [LISTED]
    [warning] = caplog.messages
    assert "wrong" in warning
    assert reason in warning


def test_a_skill_that_is_only_for_people_is_not_offered(root, write):
    write("refunds/SKILL.md", REFUNDS)
    write("deploy/SKILL.md", "---\ndescription: Deploy.\ndisable-model-invocation: true\n---\nGo.")
    toolset = skills(root)
    assert listed(toolset) == [LISTED]
    with pytest.raises(ToolError, match=r"The nearest are: refunds\.$"):
        run(toolset, "load_skill", name="deploy")


def test_a_spec_takes_several_folders_and_refuses_a_missing_or_empty_one(root, write):
    write("ours/refunds/SKILL.md", REFUNDS)
    write("theirs/pdf/SKILL.md", "---\ndescription: PDFs.\n---\n")
    write("empty/README.md", "")
    build = default_registry.tools.build
    assert listed(build(f"skills:{root / 'ours'}:{root / 'theirs'}")) == [LISTED, "- pdf: PDFs."]
    for folder, problem in [("", "no folder"), (root / "gone", "no folder"), (root / "empty", "no skill")]:
        with pytest.raises(SettingError, match=problem):
            build(f"skills:{folder}")


def test_files_are_listed_and_read_in_parts(root, write):
    write("refunds/SKILL.md", REFUNDS)
    write("refunds/references/law.md", "a" * 20_000 + "The end.")
    write("refunds/logo.png", b"\x89PNG\r\n\x1a\n")
    write("refunds/font.ttf", b"\0\1\0\0\xff\xfe\0")
    toolset = skills(root)

    def read(path, **more):
        return run(toolset, "read_skill_file", name="refunds", path=path, **more)

    assert run(toolset, "load_skill", name="refunds").endswith("\nfont.ttf\nlogo.png\nreferences/law.md")
    assert read("references\\law.md").endswith("a\n[Go on at offset 20000 of 20008.]")
    assert read("./references/law.md", offset=20_000) == "The end."
    assert read("logo.png").media_type == "image/png"
    with pytest.raises(ToolError, match="not text"):
        read("font.ttf")


def test_no_path_or_link_leads_out(root, write, tmp_path, caplog):
    folder = write("refunds/SKILL.md", REFUNDS).parent
    secret = write("../outside/SKILL.md", "---\ndescription: Secret.\n---\nSecret.").resolve()
    write("refunds/.env", "KEY=1")
    (folder / "file").symlink_to(secret)
    (folder / "folder").symlink_to(secret.parent)
    (folder / "env").symlink_to(".env")
    (folder / "loop").symlink_to("loop")
    os.mkfifo(folder / "pipe")
    (root / "linked").symlink_to(secret.parent)
    (root / "half").mkdir()
    (root / "half/SKILL.md").symlink_to(secret)

    toolset = skills(root)
    assert listed(toolset) == [LISTED]
    assert "It is a link that leads out" in caplog.text
    assert run(toolset, "load_skill", name="refunds") == "# Refunds\n\nAsk first."
    paths = ["../../outside/SKILL.md", str(secret), "file", "folder/SKILL.md", ".env", "env", "loop", "pipe"]
    for path in [*paths, "", "a\0b", "x" * 5000]:
        with pytest.raises(ToolError, match=r"There is no file .* Call load_skill"):
            run(toolset, "read_skill_file", name="refunds", path=path)


def test_when_every_skill_is_broken_the_error_says_why(root, write):
    write("refunds/SKILL.md", "---\nname: [\ndescription: \u00a0\n---\n")
    with pytest.raises(SettingError, match=r"refunds/SKILL\.md: It has no description"):
        skills(root)
