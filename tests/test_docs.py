"""Each page's Python blocks run in order as one program, its links lead somewhere, and the site builds."""

import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from agentcore import default_registry
from agentcore.testing import MockModel

CHECKOUT = Path(__file__).parent.parent
PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
REPLIES = Path(__file__).with_name("replies")
PACKAGE_PAGES = sorted(
    page
    for folder in ("agentcore-*", "agentcore-adapters/*", "plugins/*", "native", "benchmarks", "examples")
    for page in CHECKOUT.glob(f"{folder}/README.md")
)


def has_examples(page):
    # These pages' blocks are files, which test_plugin_tutorial.py and the LangGraph plugin's tests run.
    is_tutorial = page.name in ("plugins.md", "write-a-plugin.md", "move-from-langgraph.md")
    needs_servers = page.name == "several-machines.md"  # test_several_machines_page.py runs it.
    return "```python" in page.read_text(encoding="utf-8") and not (is_tutorial or needs_servers)


def path_of(page):
    return page.relative_to(CHECKOUT).as_posix()


@pytest.mark.parametrize("page", [*filter(has_examples, PAGES)], ids=path_of)
def test_a_pages_examples_run_and_print_what_it_shows(page, run_page, serve_as_openai):
    """An "openai:" model goes through the real SDK to a mock server, which plays the page's replies."""
    if page.name == "toolsets.md" and sys.version_info < (3, 11):
        pytest.skip("Code mode needs Python 3.11.")
    replies = REPLIES / Path(path_of(page).removeprefix("docs/")).with_suffix(".json")
    model = default_registry.models.build(f"mock:{replies}") if replies.exists() else MockModel([])
    serve_as_openai(model)
    run_page(page)


def test_the_prompts_readme_runs(run_page):
    assert run_page(CHECKOUT / "agentcore-prompts/README.md").messages[-1]["content"] == "Are you open?"


@pytest.mark.parametrize("page", [*PAGES, *PACKAGE_PAGES], ids=path_of)
def test_a_pages_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_cpp_quickstart_shows_the_output_that_ctest_expects():
    page = (CHECKOUT / "docs/reference/cpp.md").read_text(encoding="utf-8")
    shown = re.search(r"```text\n(.*?)```", page, re.S)[1].replace("\n", r"\n")
    assert f'STREQUAL "{shown}"' in (CHECKOUT / "native/tests/example.cmake").read_text(encoding="utf-8")


def test_the_table_of_stored_formats_has_every_fixture_with_a_version():
    page = (CHECKOUT / "docs/operations.md").read_text(encoding="utf-8")
    fixtures = [
        file.relative_to(CHECKOUT).as_posix()
        for folder in ("tests", "agentcore-*/tests", "agentcore-adapters/*/tests", "plugins/*/tests")
        for file in CHECKOUT.glob(f"{folder}/**/*-*")
        if re.fullmatch(r"[a-z-]+-v?\d+\.(?!\d)[a-z\d.]+", file.name) and "node_modules" not in file.parts
    ]
    assert fixtures and [path for path in fixtures if f"(../{path})" not in page] == []


@pytest.mark.processes
@pytest.mark.skipif(sys.version_info < (3, 11), reason="A current mkdocstrings needs Python 3.11.")
def test_the_manual_builds_strictly_with_every_public_name_and_nothing_from_elsewhere(tmp_path, monkeypatch):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    site = {
        page.relative_to(tmp_path).as_posix(): page.read_text("utf-8") for page in tmp_path.rglob("*.html")
    }

    assert 'href="../packages/openai.html"' in site["start/models.html"]
    assert "The first release" in site["changelog.html"]
    assert "Clerk" in site["reference/cpp.html"]
    assert (
        re.findall(r'<(?:script|link|img)\b[^>]*\b(?:src|href)="(?:\w+:)?//[^"]*', "".join(site.values()))
        == []
    )

    described = {anchor for html in site.values() for anchor in re.findall(r'<h\d id="([^"]+)"', html)}
    assert "agentcore.graph.state.CompiledStateGraph.invoke" in described  # It comes from a private base.
    monkeypatch.syspath_prepend(CHECKOUT / "scripts")
    surface = import_module("public_api.surface").Surface(CHECKOUT)
    assert {surface.home(export.target).path for export in surface} - described == set()
