"""Seeded graphs, which each process builds alike."""

import linecache
import sys
import types
from dataclasses import replace

from ..differential.generator import Generator
from ..differential.programs import PRELUDE, source_of


def graph_of(seed):
    generator = Generator(seed)
    return generator, replace(generator.graph(), checkpointer=True)


def compiled(seed):
    name, source = f"random_{seed}", PRELUDE.replace("{engine}", "agentcore") + source_of(graph_of(seed)[1])
    module = sys.modules[name] = types.ModuleType(name)
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    exec(compile(source, name, "exec", dont_inherit=True), vars(module))
    module.graph.name = name
    return module.graph
