"""The answering graph: gather, draft, check, repair what failed, present."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypedDict

from agentcore import END, START, ChatAgent, CompiledStateGraph, Model, SettingError, StateGraph, Usage

from .._unheard import Unheard
from ..knowledge import Catalog, Snapshot
from ..rules import Issue, Report
from ._answers import Answer, Statement, presented
from ._checking import resolve
from ._drafts import INSTRUCTIONS, Claim, Draft, Evidence

_MAX_REPAIR_CALLS = 10  # In one round.


class Searcher(Protocol):
    """What an answerer needs of an index."""

    @property
    def catalog(self) -> Catalog:
        """The one that holds the passages which `search` gives."""

    def search(self, query: str, *, limit: int) -> Sequence[Snapshot]:
        """At most `limit` passages, the best first."""


@dataclass(frozen=True)
class _Part:
    """A statement on its way: unchecked, then either passed or with problems."""

    claim: Claim
    passed: Statement | None = None
    problems: tuple[str, ...] = ()
    is_withdrawn: bool = False
    """Whether the model has given it up."""

    @property
    def is_open(self) -> bool:
        return not (self.passed or self.is_withdrawn)


class _Input(TypedDict, total=False):
    question: str
    values: Mapping[str, Any]


class _Output(TypedDict, total=False):
    answer: Answer


class _State(_Input, _Output, total=False):
    evidence: Evidence
    parts: list[_Part]
    repairs: int
    usage: Usage


class Answerer:
    """Answers a question from an index's passages, and shows only what passes its checks.

    It draws on `passages` passages. A statement that fails goes back to the model alone, at most `repairs`
    times. `check` is the application's own, for each statement that passes the others. Further keywords,
    such as `settings`, `middleware` and `observers`, go to the ChatAgent that writes.
    """

    graph: CompiledStateGraph[Any, Any, Any, Any]
    """It takes "question" and "values", and gives "answer". It can be a node of another graph."""

    def __init__(
        self,
        model: Model | str | Sequence[Model | str],
        index: Searcher,
        *,
        instructions: str = "",
        passages: int = 6,
        repairs: int = 2,
        check: Callable[[Statement], Report] | None = None,
        no_answer: str = "The documents do not have enough to answer this.",
        **agent_options: Any,
    ) -> None:
        if passages < 1 or repairs < 0:
            raise SettingError("An answerer needs 1 or more passages, and 0 or more repairs.")
        if not hasattr(index, "search"):
            raise TypeError("An answerer needs an index, as in Answerer(model, Index(Catalog(folder))).")
        if check is not None and not callable(check):
            raise TypeError("check= is a function from a statement to a report, such as rules.check.")
        agent_options["middleware"] = [*agent_options.get("middleware", ()), Unheard()]
        prompt = f"{INSTRUCTIONS}\n{instructions}".strip()
        self._writer: ChatAgent[Draft] = ChatAgent(model, prompt=prompt, output=Draft, **agent_options)
        self._index, self._passages, self._repairs = index, passages, repairs
        self._own_check, self._no_answer = check, no_answer

        builder = StateGraph(_State, input_schema=_Input, output_schema=_Output)
        for step in (self._gather, self._draft, self._check, self._repair, self._present):
            builder.add_node(step.__name__.lstrip("_"), step)
        builder.add_edge(START, "gather")
        builder.add_conditional_edges("gather", self._after_gather, ["draft", "present"])
        builder.add_edge("draft", "check")
        builder.add_conditional_edges("check", self._after_check, ["repair", "present"])
        builder.add_edge("repair", "check")
        builder.add_edge("present", END)
        self.graph = builder.compile()

    def ask(self, question: str, *, values: Mapping[str, object] | None = None) -> Answer:
        """Answer a question. The model may place each of the `values`, and the program fills in its `str`."""
        answer: Answer = self.graph.invoke({"question": question, "values": values or {}})["answer"]
        return answer

    async def aask(self, question: str, *, values: Mapping[str, object] | None = None) -> Answer:
        """`ask` for asyncio."""
        answer: Answer = (await self.graph.ainvoke({"question": question, "values": values or {}}))["answer"]
        return answer

    def _gather(self, state: _State) -> _State:
        values = {name: str(value) for name, value in state.get("values", {}).items()}
        for name in values:
            if not re.fullmatch(r"\w+", name):
                raise SettingError(f"{name!r} cannot name a value. Use letters, digits and '_'.")
        passages = tuple(self._index.search(state["question"], limit=self._passages))
        self._index.catalog.check(passages).assert_ok()
        evidence = Evidence(state["question"], passages, values)
        return {"evidence": evidence, "parts": [], "repairs": 0, "usage": Usage()}

    def _after_gather(self, state: _State) -> str:
        return "draft" if state["evidence"].passages else "present"

    def _draft(self, state: _State) -> _State:
        reply = self._writer.chat(state["evidence"].draft_request())
        return {"parts": [*map(_Part, reply.value.statements)], "usage": reply.usage}

    def _check(self, state: _State) -> _State:
        return {"parts": [self._checked(p, state["evidence"]) if p.is_open else p for p in state["parts"]]}

    def _checked(self, part: _Part, evidence: Evidence) -> _Part:
        outcome = resolve(part.claim, evidence)
        if not isinstance(outcome, Statement):
            return replace(part, problems=tuple(outcome))
        if self._own_check and (issues := self._own_check(outcome).issues):
            return replace(part, problems=tuple(map(str, issues)))
        return _Part(part.claim, outcome)

    def _after_check(self, state: _State) -> str:
        has_failed = any(part.is_open for part in state["parts"])
        return "repair" if has_failed and state["repairs"] < self._repairs else "present"

    def _repair(self, state: _State) -> _State:
        parts, usage, calls = list[_Part](), state["usage"], 0
        for part in state["parts"]:
            if not part.is_open or calls == _MAX_REPAIR_CALLS:
                parts.append(part)
                continue
            reply = self._writer.chat(state["evidence"].repair_request(part.claim, part.problems))
            parts += [*map(_Part, reply.value.statements)] or [replace(part, is_withdrawn=True)]
            usage, calls = usage + reply.usage, calls + 1
        return {"parts": parts, "usage": usage, "repairs": state["repairs"] + 1}

    def _present(self, state: _State) -> _State:
        parts = state["parts"]
        # Asked for one statement, a model may give the whole answer again.
        statements = [*{part.passed.text: part.passed for part in parts if part.passed}.values()]
        dropped = Report(Issue(f"statements[{at}]", why) for at, p in enumerate(parts) for why in p.problems)
        return {"answer": presented(statements, dropped, state["usage"], self._no_answer)}
