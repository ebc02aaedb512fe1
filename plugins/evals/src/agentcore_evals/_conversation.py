"""One attempt at a case: its turns are sent to the agent in a rehearsal, and each is checked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agentcore import Approval, ChatAgent, Decision, Message, Notice, OutcomeUnknownError, Reply, ToolCall
from agentcore.commands import load
from agentcore.testing import rehearse
from agentcore_evals._answers import (
    check_difference,
    is_reworded,
    limit_differences,
    output_differences,
    text_differences,
)
from agentcore_evals._calls import Matcher, StandIn, call_differences, show_call
from agentcore_evals._cases import Case, CaseTurn, Expectation, Review, UnreadableThread
from agentcore_evals._judge import SAME_MEANING, Judge
from agentcore_evals._results import Attempt, Rewording, total_cost

if TYPE_CHECKING:
    from agentcore.checkpoint.base import BaseCheckpointSaver, RecordedModelCall

_THREAD = "case"
_MOST_APPROVALS = 1000
"""In one turn. Middleware that changes each approved call would have `approve_all` go on for ever."""


class Conversation:
    """Plays a case once, up to its first turn that differs."""

    def __init__(self, agent: ChatAgent[Any, Any], case: Case, judge: Judge | None, *, exact: bool) -> None:
        self._agent = agent
        self._case = case
        self._judge = judge
        self._exact = exact
        self._matcher = Matcher(case.free_text)
        self._attempt = Attempt()
        self._turn_number = 0
        self._stand_in = StandIn(self._matcher, (), ())
        self._set_aside: list[Approval] = []
        """The calls that earlier turns have left to a reviewer."""

    async def play(self) -> Attempt:
        if isinstance(self._case, UnreadableThread):
            return Attempt(error=self._case.problem)
        with rehearse(self._answer, real_tools=self._case.real_tools) as saver:
            differences: Iterable[str] = ()
            try:
                for turn in self._case.turns:
                    self._turn_number += 1
                    if differences := await self._play_turn(turn, saver):
                        break
            except Exception as error:
                raised = self._in_turn(f"It raised {type(error).__name__}: {error}")
                self._attempt = replace(self._attempt, error=raised)
                differences = self._stand_in.differences(())  # A call without a result may be the cause.
        calls = _model_calls(saver)
        return replace(
            self._attempt,
            differences=tuple(map(self._in_turn, differences)),
            steps=len(calls),
            tokens=sum(call.usage.total_tokens for call in calls),
            cost=total_cost(call.cost for call in calls),
        )

    def _answer(self, call: ToolCall) -> object:
        return self._stand_in.answer(call)

    def _in_turn(self, text: str) -> str:
        return f"Turn {self._turn_number}: {text}"

    async def _play_turn(self, turn: CaseTurn, saver: BaseCheckpointSaver) -> list[str]:
        """Send a turn, decide on its approvals, and return how it differs from the case."""
        expect = turn.expect
        earlier_steps = len(_model_calls(saver))
        self._stand_in = StandIn(self._matcher, expect.calls or (), self._case.results)
        reviews = list(turn.approvals)
        opening = self._opening(turn, reviews)
        if opening is None:
            return [
                f"No call of {show_call(turn.approvals[0].call)} is set aside for this turn to decide on."
            ]
        reply = await self._send(opening, turn)
        for _ in range(_MOST_APPROVALS):
            paused = [each for each in reply.pending if not each.is_set_aside]
            decision = self._take_decision(paused, reviews) or self._blanket_approval(turn, paused, reviews)
            if decision is None:
                break
            reply = await self._send(decision, turn)
        steps = len(_model_calls(saver)) - earlier_steps
        differences = [
            *call_differences(self._matcher, expect, reply.messages, self._stand_in.calls),
            *self._approval_differences(reply, reviews),
            *self._stand_in.differences(reply.messages),
            *output_differences(expect, reply, self._case.free_text),
            *text_differences(expect, reply),
            *limit_differences(expect, reply, steps),
        ]
        self._set_aside = [each for each in reply.pending if each.is_set_aside]
        if not differences and expect.check and (problem := await check_difference(expect.check, reply)):
            return [problem]
        return differences or await self._judged_differences(expect, reply)

    def _opening(self, turn: CaseTurn, reviews: list[Review]) -> Message | Notice | Decision | None:
        """What begins the turn. It is None if that is a decision on a call which does not wait."""
        if turn.say is not None:
            return Message("user", turn.say)
        if turn.notice is not None:
            return Notice(turn.notice)
        return self._take_decision(self._set_aside, [reviews.pop(0)])

    async def _send(self, message: Message | Notice | Decision, turn: CaseTurn) -> Reply[Any]:
        case = self._case
        options: dict[str, Any] = {
            "thread": _THREAD,
            "user": case.user,
            "context": load(case.context_from)
            if case.context is None and case.context_from
            else case.context,
        }
        if turn.may_approve is not None:
            options["may_approve"] = turn.may_approve
        if not isinstance(message, Decision):
            options["variables"] = case.variables
        reply = await self._agent.achat(message, **options)
        for error in reply.errors:
            if not isinstance(error, OutcomeUnknownError):  # A case may ask for that.
                raise error  # A real tool's, which the agent hides from its model.
        return reply

    def _take_decision(self, waiting: list[Approval], reviews: list[Review]) -> Decision | None:
        """The first decision that the case has for one of the approvals. It is taken out of `reviews`."""
        for review in reviews:
            for approval in waiting:
                if not review.wait and self._matcher.fits(review.call, approval.call):
                    reviews.remove(review)
                    return (
                        approval.approved(args=review.edit)
                        if review.approve
                        else approval.rejected(review.reason)
                    )
        return None

    def _blanket_approval(
        self, turn: CaseTurn, paused: list[Approval], reviews: list[Review]
    ) -> Decision | None:
        if turn.approve_all:
            for approval in paused:
                if not any(self._matcher.fits(review.call, approval.call) for review in reviews):
                    return approval.approved()
        return None

    def _approval_differences(self, reply: Reply[Any], reviews: list[Review]) -> Iterator[str]:
        """Each approval that was asked for and not foreseen, and each that was foreseen and not asked for."""
        foreseen = [review.call for review in reviews if review.wait]
        known = {approval.id for approval in self._set_aside}
        for approval in reply.pending:
            if approval.id not in known and not any(
                self._matcher.fits(each, approval.call) for each in foreseen
            ):
                yield f"{show_call(approval.call)} waits for approval, which was not expected."
        for review in reviews:
            waits = any(self._matcher.fits(review.call, approval.call) for approval in reply.pending)
            if not waits:
                yield f"It asked for no approval of {show_call(review.call)}."
            elif not review.wait:
                yield f"{show_call(review.call)} was set aside, so its decision needs a turn of its own."
        if reply.interrupts:
            yield "A tool has paused the turn with a question, which a case cannot answer. Give it a result."

    async def _judged_differences(self, expect: Expectation, reply: Reply[Any]) -> list[str]:
        """Note a new wording, and ask the judge about that and about the rubric."""
        rubrics = [expect.rubric] if expect.rubric else []
        if expect.like and is_reworded(expect, reply):
            rewording = Rewording(turn=self._turn_number, before=expect.like, after=reply.text)
            if self._exact:
                return [rewording.describe()]
            self._attempt = replace(self._attempt, rewordings=(*self._attempt.rewordings, rewording))
            rubrics.append(SAME_MEANING + expect.like)
        if self._judge is None:
            return []
        verdicts = [await self._judge.ask(rubric, reply.history, self._turn_number) for rubric in rubrics]
        self._attempt = replace(self._attempt, verdicts=(*self._attempt.verdicts, *verdicts))
        return [verdict.describe() for verdict in verdicts if not verdict.passed]


def _model_calls(saver: BaseCheckpointSaver) -> list[RecordedModelCall]:
    """The case's calls so far, with those of a turn that raised. One that raised at once has no thread."""
    return saver.read_model_calls(_THREAD) if saver.get_thread(_THREAD) else []
