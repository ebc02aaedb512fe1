"""The answering graph: gather, draft, check, repair what failed, present."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypedDict

from agentcore import END, START, ChatAgent, CompiledStateGraph, Model, SettingError, StateGraph, Usage

from .._unstreamed import Unstreamed
from ..knowledge import Catalog, Snapshot
from ..rules import Issue, Report
from ._answers import Answer, Statement, build_answer
from ._checking import resolve
from ._drafts import INSTRUCTIONS, Claim, Draft, Evidence

_MAX_REPAIR_CALLS = 10  # In one round.


class Searcher(Protocol):
    """What an answerer needs of an index."""

    @property
    def catalog(self) -> Catalog:
        """The catalog that holds the passages which `search` gives."""

    def search(self, query: str, *, limit: int) -> Sequence[Snapshot]:
        """Return at most `limit` passages, the best first."""


@dataclass(frozen=True)
class _Part:
    """One statement of a draft. It is unchecked at first, and then has either passed or has problems."""

    claim: Claim
    passed: Statement | None = None
    problems: tuple[str, ...] = ()
    is_withdrawn: bool = False
    """Whether the model has given it up."""

    @property
    def is_open(self) -> bool:
        """Whether it still needs a check or a repair."""
        return not (self.passed or self.is_withdrawn)


class _Input(TypedDict, total=False):
    """What the answering graph takes."""

    question: str
    values: Mapping[str, Any]


class _Output(TypedDict, total=False):
    """What the answering graph gives."""

    answer: Answer


class _State(_Input, _Output, total=False):
    """The answering graph's state. `repairs` counts the rounds of repair so far."""

    evidence: Evidence
    parts: list[_Part]
    repairs: int
    usage: Usage


class Answerer:
    """Answers a question from an index's passages, and shows only what passes its checks.

    A statement passes if:

    - It cites a gathered passage, unless it places a value, and is not just the question again.
    - Each quote is in a cited passage, apart from letter case, spacing, Markdown and the style of
      punctuation.
    - Each number in digits is in a cited passage or in the question. `1,500` counts as `1500`.
    - Each link and mail address is in a cited passage, or is a value.
    - Each `{{name}}` is one of the values.

    A round of repair makes one model call for each failed statement, and ten at most. A `budget` bounds each
    draft or repair on its own. Drafts stay out of the graph's `messages` stream.

    Example:
        answerer = Answerer("openai:MODEL", Index(Catalog("handbook")))
        print(answerer.ask("How long do refunds take?"))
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
        """Make an answerer.

        Args:
            model: The model that writes, or a list of models to fall back through.
            index: Where the passages are searched.
            instructions: Text to add to the model's prompt.
            passages: How many passages an answer may draw on.
            repairs: How many times a statement that fails its checks goes back to the model, alone.
            check: The application's own check, for each statement that passes the others.
            no_answer: The answer's text when the evidence is not enough.
            **agent_options: Arguments for the `ChatAgent` that writes, such as `settings` and `observers`.

        Raises:
            SettingError: `passages` is below 1, or `repairs` is below 0.
            TypeError: The index cannot search, or the check is not a function.
        """
        if passages < 1 or repairs < 0:
            raise SettingError("An answerer needs 1 or more passages, and 0 or more repairs.")
        if not hasattr(index, "search"):
            raise TypeError("An answerer needs an index, as in Answerer(model, Index(Catalog(folder))).")
        if check is not None and not callable(check):
            raise TypeError("check= is a function from a statement to a report, such as rules.check.")
        agent_options["middleware"] = [*agent_options.get("middleware", ()), Unstreamed()]
        prompt = f"{INSTRUCTIONS}\n{instructions}".strip()
        self._writer: ChatAgent[Draft] = ChatAgent(model, prompt=prompt, output=Draft, **agent_options)
        self._index = index
        self._max_passages = passages
        self._max_repairs = repairs
        self._own_check = check
        self._no_answer = no_answer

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
        """Answer a question.

        Args:
            question: What to answer. It is also the search query.
            values: The program's own facts, by name. The model places them, and their `str` is filled in.

        Raises:
            SettingError: A value's name has other characters than letters, digits and "_".
            OutputError: The model's draft never had the right shape.
        """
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
        passages = tuple(self._index.search(state["question"], limit=self._max_passages))
        self._index.catalog.check(passages).assert_ok()
        evidence = Evidence(state["question"], passages, values)
        return {"evidence": evidence, "parts": [], "repairs": 0, "usage": Usage()}

    def _after_gather(self, state: _State) -> str:
        return "draft" if state["evidence"].passages else "present"

    def _draft(self, state: _State) -> _State:
        reply = self._writer.chat(state["evidence"].draft_request())
        return {"parts": [_Part(claim) for claim in reply.value.statements], "usage": reply.usage}

    def _check(self, state: _State) -> _State:
        return {"parts": [self._checked(p, state["evidence"]) if p.is_open else p for p in state["parts"]]}

    def _checked(self, part: _Part, evidence: Evidence) -> _Part:
        outcome = resolve(part.claim, evidence)
        if not isinstance(outcome, Statement):
            return replace(part, problems=tuple(outcome))
        issues = self._own_check(outcome).issues if self._own_check else ()
        if issues:
            return replace(part, problems=tuple(map(str, issues)))
        return _Part(part.claim, outcome)

    def _after_check(self, state: _State) -> str:
        has_failed = any(part.is_open for part in state["parts"])
        return "repair" if has_failed and state["repairs"] < self._max_repairs else "present"

    def _repair(self, state: _State) -> _State:
        """Have the model replace or withdraw each statement that has failed."""
        parts: list[_Part] = []
        usage = state["usage"]
        calls = 0
        for part in state["parts"]:
            if not part.is_open or calls == _MAX_REPAIR_CALLS:
                parts.append(part)
                continue
            reply = self._writer.chat(state["evidence"].repair_request(part.claim, part.problems))
            parts += [_Part(claim) for claim in reply.value.statements] or [replace(part, is_withdrawn=True)]
            usage += reply.usage
            calls += 1
        return {"parts": parts, "usage": usage, "repairs": state["repairs"] + 1}

    def _present(self, state: _State) -> _State:
        parts = state["parts"]
        # Asked for one statement, a model may give the whole answer again.
        by_text = {part.passed.text: part.passed for part in parts if part.passed}
        dropped = Report(
            Issue(f"statements[{at}]", problem) for at, part in enumerate(parts) for problem in part.problems
        )
        return {"answer": build_answer(list(by_text.values()), dropped, state["usage"], self._no_answer)}
