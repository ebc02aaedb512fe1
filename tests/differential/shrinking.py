"""Makes a case that disagrees as small as it can be, and writes it out."""

import dataclasses
from pprint import pformat

from .comparison import play
from .programs import PRELUDE, source_of


def shrink(verdict):
    """Take any one simplification that still disagrees in the same part, until none is left."""
    part, tried = _part(verdict), set()
    while True:
        for case in _simpler(verdict.case):
            if case not in tried:
                tried.add(case)
                if (smaller := _try(case)) and _part(smaller) == part:
                    verdict = smaller
                    break
        else:
            return verdict


def reproduction(verdict):
    """A program that shows the disagreement when `agentcore` in its imports becomes `langgraph`."""
    graph, found = verdict.case.graph, verdict.disagreement
    lines = [PRELUDE.replace("{engine}", "agentcore"), source_of(graph)]
    lines += [*(operation.source(graph) for operation in verdict.case.script), ""]
    lines.append(
        f"# After the last line, in {found.path[0]}{''.join(f'[{key!r}]' for key in found.path[1:])}:"
    )
    for engine in ("langgraph", "agentcore"):
        lines += (f"# {engine}: {line}" for line in pformat(getattr(found, engine), width=160).splitlines())
    return "\n".join(lines)


def _part(verdict):
    found = verdict.disagreement
    if found and found.path == ("error",):
        return found
    return found and [key for key in found.path if isinstance(key, str)]


def _try(case):
    try:
        return play(case)
    except Exception:  # It no longer builds, or names a checkpoint or a task that is gone.
        return None


def _simpler(value):
    """Each value that has one item less or one more field at its default, the boldest first."""
    if isinstance(value, tuple):
        for index in range(len(value)):
            yield value[:index] + value[index + 1 :]
        for index, item in enumerate(value):
            yield from ((*value[:index], simpler, *value[index + 1 :]) for simpler in _simpler(item))
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            current = getattr(value, field.name)
            if field.default not in (dataclasses.MISSING, current):
                yield dataclasses.replace(value, **{field.name: field.default})
            yield from (dataclasses.replace(value, **{field.name: simpler}) for simpler in _simpler(current))
