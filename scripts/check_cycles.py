"""Fails if an import cycle spans folders, or more than three files. Every kind of import counts."""

from __future__ import annotations

import sys

import grimp

from agentcore._journal.values.class_names import OUR_PACKAGES

MAX_FILES = 3


def imports_of(graph: grimp.ImportGraph, module: str) -> set[str]:
    """The modules that one imports. The native kernel has no source, so grimp takes it for its package."""
    imported = graph.find_modules_directly_imported_by(module)
    lines = graph.get_import_details(importer=module, imported="agentcore")
    if all("_kernel" in line["line_contents"] for line in lines):
        return imported - {"agentcore"}
    return imported


def cycles_in(imports: dict[str, set[str]]) -> set[frozenset[str]]:
    """Each largest set of modules that all import one another, directly or not."""
    reach = {module: _reachable(imports, module) for module in imports}
    cycles = {frozenset(other for other in reach[module] if module in reach[other]) for module in imports}
    return {cycle for cycle in cycles if len(cycle) > 1}


def _reachable(imports: dict[str, set[str]], start: str) -> set[str]:
    found: set[str] = set()
    waiting = [start]
    while waiting:
        new = imports[waiting.pop()] - found
        found |= new
        waiting += new
    return found


def _folder_of(graph: grimp.ImportGraph, module: str) -> str:
    package, _, _ = module.rpartition(".")
    return module if graph.find_children(module) else package


def main() -> int:
    graph = grimp.build_graph(*sorted(OUR_PACKAGES), cache_dir=None)
    imports = {module: imports_of(graph, module) for module in graph.modules}
    status = 0
    for cycle in cycles_in(imports):
        folders = {_folder_of(graph, module) for module in cycle}
        if len(cycle) > MAX_FILES or len(folders) > 1:
            status = 1
            print(f"These {len(cycle)} modules form a cycle. Move what they share into a module below them.")
            for module in sorted(cycle):
                print(f"  {module} -> {', '.join(sorted(imports[module] & cycle))}")
    return status


if __name__ == "__main__":
    sys.exit(main())
