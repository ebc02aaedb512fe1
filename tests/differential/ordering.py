"""Takes out the order of chunks among parallel tasks, and keeps every other order."""

from itertools import permutations


def in_rounds(chunks, call, tasks):
    """Puts each chunk in the first round after all of the earlier chunks that it was not racing with.

    Two streams have the same rounds if swapping neighbours from parallel tasks turns one into the other.
    """
    parallel = {(left.name, right.name) for left, right in permutations(tasks, 2) if left.is_beside(right)}
    rounds, latest = [], {}
    for chunk in chunks:
        author = _author(*parts_of(chunk, call))
        index = 1 + max(
            (at for other, at in latest.items() if not _race(author, other, parallel)), default=-1
        )
        latest[author] = max(index, latest.get(author, 0))
        rounds += [[]] if index == len(rounds) else []
        rounds[index].append(chunk)
    return rounds


def parts_of(chunk, call):
    """A chunk's namespace, mode and data, whichever shape the call asked for."""
    if call.version == "v2":
        return chunk["ns"], chunk["type"], chunk["data"], chunk.get("interrupts")
    parts = list(chunk) if call.subgraphs or len(call.modes) > 1 else [chunk]
    namespace = parts.pop(0) if call.subgraphs else ()
    mode = parts.pop(0) if len(call.modes) > 1 else call.modes[0]
    return namespace, mode, parts[0], parts[0].get("__interrupt__") if isinstance(parts[0], dict) else None


def _author(namespace, mode, data, questions):
    """The tasks that a chunk came from, outermost first, each as its node and, if the chunk tells, its id."""
    if mode == "debug":
        mode, data = "checkpoints" if data["type"] == "checkpoint" else "tasks", data["payload"]
    if mode == "updates" and data.get("__interrupt__"):
        questions = data["__interrupt__"]
    callers = tuple(
        (name, id) for name, _, id in (part.partition(":") for part in namespace) if not name.isdigit()
    )
    if questions:
        name = "_".join(questions[0].value[0].split("_")[: len(callers) + 1])
    elif mode == "custom":
        name = data
    elif mode == "updates" and "__metadata__" not in data:
        name = next(iter(data))
    elif mode == "tasks" and "result" in data:
        name = data["name"]
    else:
        return callers  # It comes from the graph, between tasks.
    return (*callers, (name, ""))


def _race(left, right, parallel):
    for (left_name, left_id), (right_name, right_id) in zip(left, right, strict=False):
        if not (left_id and left_id == right_id) and (left_name, right_name) in parallel:
            return True
        if left_name != right_name:
            break
    return False
