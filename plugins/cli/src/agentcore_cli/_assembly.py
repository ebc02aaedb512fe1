"""Assembles the agent that a chat's options and its prompt file describe."""

from __future__ import annotations

import argparse
import getpass
import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from agentcore import (
    AgentCoreError,
    ChatAgent,
    ContextWindow,
    FallbackModel,
    Model,
    ModelError,
    ModelSettings,
    PromptFile,
    PromptTemplate,
    default_registry,
    load_prompt,
)
from agentcore.checkpoint.base import BaseCheckpointSaver
from agentcore.commands import checkpointer_spec
from agentcore_cli._input import checked
from agentcore_cli._output import diverted_prints, notify
from agentcore_cli._store import ChatStore
from agentcore_cli._tool_files import tools_from

DEFAULT_MODEL = "local:"

_PORTABLE_SETTINGS = ModelSettings.__annotations__.keys() - {"capabilities"}
_MAX_TOOL_OUTPUT = 50_000


class Assembly:
    """The chat's agent, whose models can change while its threads and tools stay open."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.is_saved: bool = options.is_saved
        # A lone message leaves nothing to drop, and the model knows better than an estimate what fits.
        is_alone = options.message is not None and not self.is_saved
        self._window: int | None = 0 if is_alone and options.window is None else options.window
        self.prompt = _prompt(options)
        file = PromptFile(())
        if isinstance(self.prompt, PromptFile):  # Its model, settings and tools join the options' below.
            file = self.prompt
            self.prompt = replace(file, model=None, settings={}, tools=())

        default = file.model or os.environ.get("AGENTCORE_MODEL", "").strip() or DEFAULT_MODEL
        self._specs: Sequence[str] = options.model or [default]
        self._settings = [
            (file.model or self._specs[0], file.settings),
            (self._specs[0], dict(options.option)),
        ]
        """The file's settings and then the options', each with the spec of the model that they are for."""
        self._models = [self._model(spec) for spec in self._specs]

        sources = [(spec, Path(file.source or "").parent) for spec in file.tools]
        sources += [(spec, Path()) for spec in options.tool]
        with diverted_prints(notify):
            tools, self.toolsets = tools_from(sources)
        may_create = not options.is_settling
        checkpointer = checkpointer_spec(options.db, may_create=may_create) if self.is_saved else "memory:"
        self._user: str | None = options.user
        self._store = ChatStore(checkpointer)
        self._base: ChatAgent[Any] = ChatAgent(
            _with_fallbacks(self._models),
            prompt=self.prompt,
            tools=tools,
            checkpointer=checkpointer,
            store=self._store,
        )
        """The agent that owns the tools and the checkpointer."""
        self.agent = self._base
        """The agent to chat with. Once models are loaded, it is a variant of the base."""
        self._variant = ExitStack()

    @property
    def model_names(self) -> str:
        names = (
            f"{_provider(spec)}:{model.name}" if model.name and isinstance(model.name, str) else spec
            for spec, model in zip(self._specs, self._models, strict=True)
        )
        return ", then ".join(names)

    @property
    def banner(self) -> str:
        """The line that names the models when a chat starts."""
        if _provider(self._specs[0]) == "local":
            advice = "For a stronger one, set AGENTCORE_MODEL or pass -m, as in -m openai:MODEL."
        else:
            advice = "For another or a stronger one, set AGENTCORE_MODEL or pass -m."
        return f"Model: {self.model_names}. {advice}"

    def load(self) -> None:
        """Get the first model ready. Only then does a local one know the size of its context."""
        self._use(self._models)

    def switch(self, specs: Sequence[str]) -> None:
        """Go on with these models. If that fails, the present ones stay."""
        models = [self._model(spec) for spec in specs]
        self._use(models)
        self._specs = specs
        self._models = models

    def user_of(self, thread: str) -> str | None:
        """Return the user to chat as. Without `--user`, only a new thread becomes the login name's."""
        if self._user is not None or self._saver.get_thread(thread):
            return self._user
        try:
            return getpass.getuser()
        except (KeyError, OSError):  # A container's user may have no name.
            return str(os.getuid())

    @property
    def _saver(self) -> BaseCheckpointSaver:
        saver = self._base.graph.checkpointer
        assert isinstance(saver, BaseCheckpointSaver)
        return saver

    def stand_in_on(self, thread: str) -> ChatAgent[Any]:
        """Make an agent without tools, under the name that the thread records. It is only for reconciling."""
        saver = self._saver
        info = saver.get_thread(thread)
        return ChatAgent(self._base.model, checkpointer=saver, name=(info and info.agent) or self._base.name)

    def close(self) -> None:
        with closing(self._store), self._base:
            self._variant.close()

    def _model(self, spec: str) -> Model:
        """Build a model with its settings. A key or an address goes only to the provider it was given for."""
        settings = {
            key: value
            for owner, given in self._settings
            for key, value in given.items()
            if key in _PORTABLE_SETTINGS or _provider(owner) == _provider(spec)
        }
        return default_registry.models.build(spec, **settings)

    def _use(self, models: Sequence[Model]) -> None:
        """Load the first model, and make the chat's agent a variant whose window fits these models."""
        try:
            if load := getattr(models[0], "load", None):
                load()
        except ModelError:
            if len(models) == 1:  # Otherwise a fallback can answer.
                raise
        model = _with_fallbacks(models)
        tokens = self._room_in(model) if self._window is None else self._window
        agent = self._base.variant(
            model=model,
            window=ContextWindow(tokens) if tokens else None,
            # A character for each token: one result then takes about a third of the window.
            max_tool_output=min(tokens or _MAX_TOOL_OUTPUT, _MAX_TOOL_OUTPUT),
        )
        self._variant.close()
        self.agent = self._variant.enter_context(agent)

    def _room_in(self, model: Model) -> int | None:
        """Return how many tokens of the model's context a request may take. The rest is for the reply."""
        size = model.capabilities.context_size
        if not size:
            return None
        limits = [str(given.get("max_tokens")) for _, given in reversed(self._settings)]
        reply = next((int(limit) for limit in limits if limit.isdecimal()), 0)
        return size - min(max(reply, size // 4), size // 2)


def _provider(spec: str) -> str:
    return spec.partition(":")[0]


def _with_fallbacks(models: Sequence[Model]) -> Model:
    return FallbackModel(models) if len(models) > 1 else models[0]


def _prompt(options: argparse.Namespace) -> Any:
    """Load the prompt that `--system` or `--prompt` gives. A file wins over a plugin's prompt."""
    name = options.prompt
    if name is None:
        return PromptTemplate(checked(options.system)) if options.system else None
    path = os.path.expanduser(name)
    if not os.path.isfile(path) and name.partition(":")[0] in default_registry.prompts:
        return default_registry.prompts.build(name)
    try:
        return load_prompt(path)
    except OSError as error:
        offered = ", ".join(default_registry.prompts)
        advice = f"Give a file, or a plugin's prompt: {offered}." if offered else "Check the path."
        raise AgentCoreError(f"Cannot read the prompt {name}: {error.strerror}. {advice}") from None
