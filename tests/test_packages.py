"""Each package is fit to publish: its files, its metadata, its bounds, and the commands that install it."""

import re
import subprocess
import sys
import tarfile
import zipfile
from importlib.metadata import requires, version
from pathlib import Path

import pytest
from packaging.metadata import Metadata
from packaging.requirements import Requirement

from agentcore_cli import main

pytestmark = pytest.mark.processes

CHECKOUT = Path(__file__).parent.parent
FOLDERS = {
    f"agentcore-{project.parent.name.removeprefix('agentcore-')}": project.parent
    for folders in ("agentcore-*", "agentcore-adapters/*", "plugins/*")
    for project in sorted(CHECKOUT.glob(f"{folders}/pyproject.toml"))
}
VERSION = version("agentcore-core")


def requirements(*packages):
    return [Requirement(line) for package in packages for line in requires(package)]


def files_in(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path.as_posix() for path in paths if not re.search(r"(^|/)(\.|__pycache__)", path.as_posix())}


@pytest.fixture
def build(uv, tmp_path):
    def build(folder, *options):
        command = [uv, "build", "--quiet", "--python", sys.executable, "--out-dir", tmp_path / "dist"]
        subprocess.run([*command, *options, folder], check=True)
        return tmp_path / "dist"

    return build


@pytest.mark.parametrize("package", FOLDERS)
def test_a_wheel_holds_the_whole_package_and_its_metadata(package, build, core_wheel):
    folder = FOLDERS[package]
    # Given no options, uv builds the wheel from the sdist, which tries both.
    [path] = [core_wheel] if package == "agentcore-core" else build(folder).glob("*.whl")
    with zipfile.ZipFile(path) as wheel:
        info = f"{package.replace('-', '_')}-{VERSION}.dist-info"
        shipped = {name for name in wheel.namelist() if not name.startswith(info)}
        metadata = Metadata.from_email(wheel.read(f"{info}/METADATA"), validate=True)
        assert wheel.read(f"{info}/licenses/LICENSE") == (CHECKOUT / "LICENSE").read_bytes()
    assert {name for name in shipped if not name.endswith((".so", "/"))} == files_in(folder / "src")
    assert any(name.endswith("/py.typed") for name in shipped)
    assert metadata.description.strip() == (folder / "README.md").read_text(encoding="utf-8").strip()
    assert (metadata.license_expression, str(metadata.requires_python)) == ("MIT", ">=3.10")
    assert all((metadata.summary, metadata.author, metadata.keywords, metadata.classifiers))


def test_the_cores_sdist_holds_the_kernels_sources_and_no_build(build):
    [path] = build(FOLDERS["agentcore-core"], "--sdist").glob("*.tar.gz")
    with tarfile.open(path) as sdist:
        shipped = {name.partition("/")[2] for name in sdist.getnames()}
        assert (
            f"VERSION {VERSION} ".encode()
            in sdist.extractfile(f"agentcore_core-{VERSION}/native/CMakeLists.txt").read()
        )
    for part in ("include", "python", "src"):
        assert {f"native/{part}/{name}" for name in files_in(CHECKOUT / "native" / part)} <= shipped
    assert not [name for name in shipped if "/build/" in name]


def test_the_packages_accept_each_others_version():
    assert all(VERSION in each.specifier for each in requirements(*FOLDERS) if each.name in FOLDERS)


@pytest.mark.parametrize(("python", "older"), [("3.10", None), ("3.11", "3.10")])
def test_all_lower_bounds_install_together(python, older, uv, tmp_path):
    """Each bound is tried on the first Python that takes its library. `make test-lowest` runs on them."""

    def is_needed(requirement, python):
        marker, extras = requirement.marker, ("", "documents", "jinja", "postgres", "workers")
        return not marker or any(marker.evaluate({"python_version": python, "extra": e}) for e in extras)

    lines = []
    for each in requirements(*FOLDERS):
        if each.name not in FOLDERS and is_needed(each, python):
            [bound] = [clause.version for clause in each.specifier if clause.operator == ">="]
            operator = ">=" if older and is_needed(each, older) else "=="
            lines.append(f"{each.name}[{','.join(each.extras)}]{operator}{bound}")
    target = ["--python-version", python, "--python-platform", "linux", "--only-binary", ":all:"]
    command = [uv, "pip", "compile", "--quiet", "--python", sys.executable, *target, "-"]
    subprocess.run(command, input="\n".join(lines), text=True, cwd=tmp_path, check=True)


def test_a_new_plugin_finds_the_core_in_a_folder_of_wheels(environment, core_wheel, build, monkeypatch):
    environment.run("pip", "install", core_wheel)  # For its libraries, since the index is then shut out.
    environment.run("pip", "uninstall", "agentcore-core")
    monkeypatch.chdir(environment.folder)
    assert main(["new-plugin", "notes", "--kind", "tool"]) == 0
    folders = ["--find-links", core_wheel.parent, "--find-links", build("agentcore-notes")]
    environment.run("pip", "install", "--no-index", *folders, "agentcore-notes")
    environment.run("python", "-c", "import agentcore; agentcore.default_registry.tools.require('notes')")


def test_no_documented_command_looks_for_one_of_our_packages_on_pypi():
    """There, the name may be a stranger's."""
    pages = [CHECKOUT / "README.md", *CHECKOUT.glob("docs/**/*.md")]
    pages += [folder / "README.md" for folder in FOLDERS.values()]
    by_path = {f"./{folder.relative_to(CHECKOUT).as_posix()}": {name} for name, folder in FOLDERS.items()}
    by_path["."] = {"agentcore-core", "agentcore-prompts", "agentcore-cli"}
    faults = []
    for page in pages:
        for command in re.findall(r"pip install ([^`#\n]*)", page.read_text(encoding="utf-8")):
            words = re.sub(r"\[.*?\]|['\"]", "", command).split()
            given = {name for word in words for name in by_path.get(word, ())}
            needed = {each.name for each in requirements(*given)} | {*words}
            if missing := needed & FOLDERS.keys() - given:
                faults.append(f"{page.relative_to(CHECKOUT)}: {command.strip()} lacks {sorted(missing)}")
    assert faults == []
