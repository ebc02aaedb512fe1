"""Assembles the agent that a chat's options and its prompt file describe."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from contextlib import ExitStack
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
    PromptFile,
    PromptTemplate,
    default_registry,
    load_prompt,
)
from agentcore_cli._chat_setup import (
    SHARED_SETTINGS,
    ChatSetup,
    may_be_stored,
    names_only_a_path,
    provider_of,
    settings_for,
)
from agentcore_cli._chat_storage import ChatStorage, login
from agentcore_cli._input import checked
from agentcore_cli._models import DEFAULT_MODEL, chosen_model
from agentcore_cli._output import diverted_prints, notify
from agentcore_cli._schemas import read_schema
from agentcore_cli._tool_files import tools_from

_MAX_TOOL_OUTPUT = 50_000


class Assembly:
    """The chat's agent, whose models can change while its threads and tools stay open."""

    def __init__(self, options: argparse.Namespace, storage: ChatStorage, earlier: ChatSetup) -> None:
        """Assemble the agent. What the options leave open is as in the `earlier` setup of its thread."""
        self.storage = storage
        # A lone message leaves nothing to drop, and the model knows better than an estimate what fits.
        is_alone = options.is_one_message and options.is_new
        self._window: int | None = 0 if is_alone and options.window is None else options.window

        has_new_prompt = options.system is not None or options.prompt is not None
        self._system: str | None = options.system if has_new_prompt else earlier.system
        self._prompt_name = _locate_prompt(options.prompt) if has_new_prompt else earlier.prompt
        self.prompt = _load_prompt(self._system, options.prompt or self._prompt_name)
        file = PromptFile(())
        if isinstance(self.prompt, PromptFile):  # Its model, settings and tools join the options' below.
            file = self.prompt
            self.prompt = replace(file, model=None, settings={}, tools=())

        keeps_models = bool(earlier.models) and not options.model and not (has_new_prompt and file.model)
        default = file.model or chosen_model()
        self._is_chosen = bool(keeps_models or options.model or default)
        self._specs: Sequence[str] = (
            earlier.models if keeps_models else options.model or [default or DEFAULT_MODEL]
        )
        self._file_settings = (file.model or self._specs[0], file.settings)
        """The prompt file's settings, after the spec of the model that they are for."""
        self._options = (self._specs[0], (earlier.options if keeps_models else {}) | dict(options.option))
        """Likewise, those of `--option`."""
        if keeps_models:
            self._check_given_again(earlier.required)
        self._models = [self._model(spec) for spec in self._specs]

        schema = options.schema or options.schema_multi
        output = read_schema(schema, is_list=not options.schema) if schema else None
        self.is_structured = output is not None or file.output_schema is not None
        """Whether its answers are values that fit a schema."""
        self.tool_specs: list[str] = options.tool or earlier.usable_tools
        """The values of `--tool`, or else those that the thread remembers."""
        sources = [(spec, Path(file.source or "").parent) for spec in file.tools]
        sources += [(spec, Path()) for spec in self.tool_specs]
        with diverted_prints(notify):
            tools, self.toolsets = tools_from(sources)
        self._user: str | None = options.user
        self._base: ChatAgent[Any] = ChatAgent(
            _with_fallbacks(self._models),
            prompt=self.prompt,
            tools=tools,
            output=output,
            checkpointer=storage.saver,
            store=storage.store,
        )
        """The agent that owns the tools."""
        self.agent = self._base
        """The agent to chat with. Once models are loaded, it is a variant of the base."""
        self._variant = ExitStack()

    @property
    def model_names(self) -> str:
        names = (
            f"{provider_of(spec)}:{model.name}" if model.name and isinstance(model.name, str) else spec
            for spec, model in zip(self._specs, self._models, strict=True)
        )
        return ", then ".join(names)

    @property
    def banner(self) -> str:
        """The line that names the models when a chat starts."""
        advice = ". For a stronger one, set AGENTCORE_MODEL or pass -m, as in -m openai:MODEL."
        return f"Model: {self.model_names}{'' if self._is_chosen else advice}"

    @property
    def setup(self) -> ChatSetup:
        """What a thread is to remember of the present models and prompt."""
        first = self._specs[0]
        options = settings_for(first, *self._options)
        tools = self.tool_specs if all(map(names_only_a_path, self.tool_specs)) else []
        return ChatSetup(
            models=list(self._specs),
            options={key: value for key, value in options.items() if may_be_stored(key, value)},
            required=sorted(self._settings(first).keys() - SHARED_SETTINGS),
            system=self._system,
            prompt=self._prompt_name,
            has_tools=bool(self.tool_specs),
            tools=tools,
            folder=os.getcwd() if tools else None,
        )

    def load(self) -> None:
        """Get the first model ready. Only then does a local one know the size of its context."""
        self._use(self._models)

    def switch(self, specs: Sequence[str]) -> None:
        """Go on with these models. If that fails, the present ones stay."""
        models = [self._model(spec) for spec in specs]
        self._use(models)
        self._specs = specs
        self._models = models

    def save(self, thread: str, name: str) -> None:
        """Save the thread, perhaps under a name, and go on in the database that it is then in."""
        self.storage.save(thread, name)
        self._use(self._models)

    def user_of(self, thread: str) -> str | None:
        """Return the user to chat as. Without `--user`, only a new thread becomes the login name's."""
        if self._user is not None or self.storage.saver.get_thread(thread):
            return self._user
        return login()

    def stand_in_on(self, thread: str) -> ChatAgent[Any]:
        """Make an agent without tools, under the name that the thread records. It is only for reconciling."""
        saver = self.storage.saver
        info = saver.get_thread(thread)
        return ChatAgent(self._base.model, checkpointer=saver, name=(info and info.agent) or self._base.name)

    def close(self) -> None:
        with self._base:
            self._variant.close()

    def _settings(self, spec: str) -> dict[str, Any]:
        return settings_for(spec, *self._file_settings) | settings_for(spec, *self._options)

    def _check_given_again(self, required: Sequence[str]) -> None:
        """Refuse to continue without a setting that was not stored, such as a key or a private address."""
        given = self._settings(self._specs[0])
        if missing := " ".join(f"--option {key}=VALUE" for key in required if key not in given):
            raise AgentCoreError(
                f"This chat's model, {self._specs[0]}, had settings that are not saved. "
                f"Pass {missing} again, or choose a model with -m."
            )

    def _model(self, spec: str) -> Model:
        return default_registry.models.build(spec, **self._settings(spec))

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
            checkpointer=self.storage.saver,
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
        limit = str(self._settings(self._specs[0]).get("max_tokens"))
        reply = int(limit) if limit.isdecimal() else 0
        return size - min(max(reply, size // 4), size // 2)


def _with_fallbacks(models: Sequence[Model]) -> Model:
    return FallbackModel(models) if len(models) > 1 else models[0]


def _locate_prompt(name: str | None) -> str | None:
    """Return the value of `--prompt` as it holds in any folder."""
    path = os.path.expanduser(name or "")
    return os.path.abspath(path) if os.path.isfile(path) else name


def _load_prompt(system: str | None, name: str | None) -> Any:
    """Load the prompt that `--system` or `--prompt` gives. A file wins over a plugin's prompt."""
    if name is None:
        return PromptTemplate(checked(system), template_format="f-string") if system else None
    path = os.path.expanduser(name)
    if not os.path.isfile(path) and name.partition(":")[0] in default_registry.prompts:
        return default_registry.prompts.build(name)
    try:
        return load_prompt(path)
    except OSError as error:
        offered = ", ".join(default_registry.prompts)
        advice = f"Give a file, or a plugin's prompt: {offered}." if offered else "Check the path."
        raise AgentCoreError(f"Cannot read the prompt {name}: {error.strerror}. {advice}") from None
