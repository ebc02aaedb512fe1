"""Trying a conversation again from one of its messages, with the new answer beside the old."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from agentcore.chat_state import effect_key, instructions_for
from agentcore_console._chat.conversation import Conversation
from agentcore_console._chat.entries import Entry
from agentcore_console._chat.starting_points import StartingPoint
from agentcore_console._chat.trials import Trial, Trials, TrialSetup
from agentcore_console._running.agents import Agents
from agentcore_console._web.site import Site
from agentcore_console._web.views import Page, Visit


def add_to(site: Site, agents: Agents) -> None:
    pages = _TrialPages(agents)
    site.add_page("/try", pages.show, version=pages.version)
    site.add_form("/try", pages.start)


class _TrialPages:
    """The page of one message's trials, and its form."""

    def __init__(self, agents: Agents) -> None:
        self._agents = agents
        self._trials = Trials()

    def version(self, visit: Visit) -> Hashable:
        return self._trials.version()

    def show(self, visit: Visit) -> Page:
        point = StartingPoint(self._agents.saver, visit)
        setup = self._setup_at(point, point.text)
        [(speaker, instructions)] = setup.instructions.items()
        # Copies, since a trial may end while the page is made.
        trials = [replace(trial) for trial in self._trials.of(point.identity)]
        values = {
            "thread": point.thread,
            "point": point,
            "speaker": speaker,
            "instructions": instructions,
            "trials": [(trial, _entries_of(trial)) for trial in trials],
        }
        return Page("try_again.html", values)

    def start(self, visit: Visit) -> str:
        point = StartingPoint(self._agents.saver, visit)
        text = visit.form.get("text", point.text)
        setup = self._setup_at(point, text)
        [(speaker, instructions)] = setup.instructions.items()
        edited = visit.form.get("instructions", instructions)
        trial = Trial(
            origin=point.identity,
            text=None if text == point.text else text,
            instructions=None if edited == instructions else edited,
        )
        recorded = point.recorded_calls(text)
        self._trials.start(trial, replace(setup, instructions={speaker: edited}, recorded=recorded))
        return ""

    def _setup_at(self, point: StartingPoint, text: str) -> TrialSetup:
        """A trial with this text, and with the instructions that the agent has now."""
        operator = self._agents.require_operator(point.thread)
        agent = operator.require_agent()
        info = self._agents.saver.get_thread(point.thread)
        user = info.user if info else None
        context = operator.context_on(point.thread)
        speaker, instructions = instructions_for(
            agent, point.state_for_instructions, user=user, context=context
        )
        return TrialSetup(
            agent=agent,
            user=user,
            context=context,
            state=point.state_with(text),
            opening=point.opening_with(text),
            instructions={speaker: instructions},
        )


def _entries_of(trial: Trial) -> list[Entry]:
    """A trial's messages, in which each call says where its result came from."""
    conversation = Conversation(id=f"trial-{trial.id}")
    for message in trial.messages:
        conversation.add_message(message)
    for call in conversation.tool_calls:
        is_recorded = trial.answered.get(effect_key(call.call))
        if call.result is None:
            call.label = "would wait for approval"
        elif is_recorded is not None:
            call.label = "from the record" if is_recorded else "not in the record"
    return conversation.entries
