"""Holds the public API to its snapshot in api/, and every public name to having a docstring."""

import argparse
import sys
from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from pathlib import Path

from public_api.interfaces import list_commands, list_routes
from public_api.stubs import find_additions, find_breaks, write_stubs
from public_api.surface import Surface

CHECKOUT = Path(__file__).resolve().parent.parent
LISTS = {"commands": list_commands, "routes": list_routes}


def check(
    checkout: Path,
    lists: Mapping[str, Callable[[], str]],
    *,
    update: bool = False,
    allow_breaks: bool = False,
) -> int:
    """Print what is wrong, and return the exit status."""
    surface, folder = Surface(checkout), checkout / "api"
    old = {file.stem: file.read_text(encoding="utf-8") for file in sorted(folder.glob("*.txt"))}
    new = {package.name: write_stubs(surface, package.name) for package in surface.folders}
    breaks, additions = set[str](), list[str]()
    if new != {name: text for name, text in old.items() if name not in lists}:
        breaks, additions = {*find_breaks(old, new)}, find_additions(old, new)
    for name, describe in lists.items():
        new[name] = describe()
        before, now = ({*each.get(name, "").splitlines()} for each in (old, new))
        breaks |= {f"{line}: It was removed or changed" for line in before - now}
        additions += sorted(now - before)
    missing = [*_not_importable(surface)]

    problems = {
        "These break programs that were written against the snapshot. Keep the old form working": sorted(
            breaks
        ),
        "These are exported, but cannot be imported": missing,
    }
    if not update:
        problems[
            "These are not in the snapshot. Make them private, or keep them for good with `make api`"
        ] = additions
        problems["These have no docstring"] = [
            f"{path} ({_place(target.filepath, checkout)}:{target.lineno or 1})"
            for path, target in surface.undocumented()
        ]
        if not breaks and not additions:
            stale = [f"api/{name}.txt" for name in new if new[name] != old.get(name)]
            problems["These are out of date, as after a change of types. Run `make api`"] = stale
    for heading, lines in problems.items():
        if lines:
            print(f"{heading}:", *lines, sep="\n  ")
    if not update:
        return int(any(problems.values()))
    if missing or (breaks and not allow_breaks):
        print("The snapshot is unchanged. --allow-breaks is only for what no release has had.")
        return 1
    folder.mkdir(exist_ok=True)
    for name in old.keys() - new.keys():
        (folder / f"{name}.txt").unlink()
    for name, text in new.items():
        (folder / f"{name}.txt").write_text(text, encoding="utf-8", newline="\n")
    return 0


def _not_importable(surface: Surface) -> Iterator[str]:
    """Griffe sees a lazy export under TYPE_CHECKING, but not whether `__getattr__` gives it."""
    for export in surface:
        try:
            getattr(import_module(export.module), export.name)
        except (AttributeError, ImportError) as error:
            yield f"{export.path}: {error}"


def _place(file: Path | list[Path], checkout: Path) -> str:
    return (file[0] if isinstance(file, list) else file).relative_to(checkout).as_posix()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--update", action="store_true", help="write the snapshot, unless something broke")
    parser.add_argument("--allow-breaks", action="store_true", help="with --update, write it even so")
    sys.exit(check(CHECKOUT, LISTS, **vars(parser.parse_args())))
