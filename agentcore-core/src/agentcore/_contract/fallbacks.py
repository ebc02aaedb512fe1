"""A model made of several, each of which stands in for those before it."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import aclosing
from dataclasses import fields

from agentcore._contract.attachments import Attachment
from agentcore._contract.chunks import Chunk
from agentcore._contract.cleaning import attachments_of, can_read
from agentcore._contract.errors import (
    AuthenticationError,
    ModelError,
    QuotaError,
    RateLimitError,
    SettingError,
    UnavailableError,
    UnsupportedError,
)
from agentcore._contract.messages import Message
from agentcore._contract.model_calls import ModelCall, with_defaults
from agentcore._contract.models import Model
from agentcore._contract.registry import Registry, default_registry
from agentcore._contract.requests import Capabilities, ModelRequest

_OUT_OF_SERVICE = (AuthenticationError, QuotaError, RateLimitError, UnavailableError)


class FallbackModel(Model):
    """A model that asks several others in order, until one answers.

    The next one is asked when a model cannot serve the request, or still fails after its own retries. Once a
    part of a reply was delivered, a failure is final: no text is ever sent twice. Models that can read the
    conversation's attachments are asked before those that cannot.

    It declares every capability that one of its models has. If all fail, it raises one error with all of
    their messages. Its class is that of a model that was out of service, or else of the last one asked.

    Example:
        model = FallbackModel(["openai:MODEL", "gemini:MODEL"])
    """

    models: tuple[Model, ...]
    schema_dialect = None  # Each of its models adapts the schemas for itself.
    max_retries = 0
    _is_observed = False  # The calls to its models are, instead.

    def __init__(self, models: Iterable[str | Model], *, registry: Registry = default_registry) -> None:
        """Build the models.

        Args:
            models: Models or specs, with the first choice first.
            registry: Where specs are resolved.

        Raises:
            SettingError: `models` is empty, or is one spec and not a list.
        """
        if isinstance(models, str):
            raise SettingError("FallbackModel takes a list of models or specs, not one spec.")
        self.models = tuple(as_model(model, registry) for model in models)
        if not self.models:
            raise SettingError("A list of models needs at least one.")
        self.name = self.models[0].name
        self.capabilities = _combined([model.capabilities for model in self.models])

    def __repr__(self) -> str:
        return f"FallbackModel({list(self.models)})"

    def count_tokens(self, message: Message) -> int:
        return self.models[0].count_tokens(message)

    def why_unreadable(self, attachment: Attachment, request: ModelRequest) -> str | None:
        """Give its models' reasons, unless one of them can read the attachment."""
        if any(_count_unreadable(model, [attachment], request) == 0 for model in self.models):
            return None
        reasons = (model.why_unreadable(attachment, with_defaults(model, request)) for model in self.models)
        return " ".join(dict.fromkeys(filter(None, reasons))) or None

    def generate(self, request: ModelRequest) -> Iterator[Chunk]:
        attempts = _FallbackAttempts(request)
        for model in attempts.in_order(self.models):
            with attempts:
                yield from model._stream(attempts.begin(model))
                return
        raise attempts.failure()

    async def agenerate(self, request: ModelRequest) -> AsyncIterator[Chunk]:
        attempts = _FallbackAttempts(request)
        for model in attempts.in_order(self.models):
            with attempts:
                async with aclosing(model._astream(attempts.begin(model))) as chunks:
                    async for chunk in chunks:
                        yield chunk
                return
        raise attempts.failure()


def _combined(members: list[Capabilities]) -> Capabilities:
    """Return what at least one of the models can do. The context size is known only if all of theirs are."""
    sizes = [member.context_size for member in members if member.context_size]
    flags = [field.name for field in fields(Capabilities) if field.name != "context_size"]
    return Capabilities(
        **{flag: any(getattr(member, flag) for member in members) for flag in flags},
        context_size=max(sizes) if len(sizes) == len(members) else None,
    )


def _count_unreadable(model: Model, attachments: Sequence[Attachment], request: ModelRequest) -> int:
    request = with_defaults(model, request)
    return sum(not can_read(model, attachment, request) for attachment in attachments)


class _MemberCall(ModelCall):
    """A call to one of a FallbackModel's models, inside the call to the FallbackModel itself."""

    def _accept(self, chunk: Chunk) -> bool:
        """Pass on every chunk, even empty text, which gives the outer call's listener a chance to cancel."""
        super()._accept(chunk)
        return True


class _TextOnlyMemberCall(_MemberCall):
    """A `_MemberCall` without attachments, whose cleaning is the same for every model."""

    def _cleaned(self, request: ModelRequest) -> ModelRequest:
        """Leave the request as the outer call has cleaned it."""
        return request


class _FallbackAttempts:
    """The attempts at one request, one for each model.

    It is entered around each attempt, and swallows a failure that leaves the next model free to answer.
    """

    def __init__(self, request: ModelRequest) -> None:
        self._request = request
        self._attachments = attachments_of(request)
        self._errors: list[ModelError] = []
        self._call: ModelCall | None = None

    def in_order(self, models: Sequence[Model]) -> Sequence[Model]:
        """Return the models to ask, with those first that must leave out the fewest attachments."""
        if not self._attachments:
            return models
        return sorted(models, key=lambda model: _count_unreadable(model, self._attachments, self._request))

    def begin(self, model: Model) -> ModelCall:
        """Return the call that asks this model."""
        kind = _MemberCall if self._attachments else _TextOnlyMemberCall
        self._call = kind(model, self._request, None)
        return self._call

    def __enter__(self) -> None:
        self._call = None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, ModelError) or (self._call and self._call.has_delivered):
            return False
        self._errors.append(error)
        return True

    def failure(self) -> ModelError:
        """Return the error to raise when every model has failed, with the messages of all.

        It is the last error of a model that was really asked, but one that is out of service comes first.
        That model might have taken what the others refused, so their refusal is no reason to shorten the
        conversation.
        """
        asked = [error for error in self._errors if not isinstance(error, UnsupportedError)]
        out_of_service = [error for error in asked if isinstance(error, _OUT_OF_SERVICE)]
        error = (out_of_service or asked or self._errors)[-1]
        if len(self._errors) > 1:
            error.args = ("Every model failed. " + " ".join(map(str, self._errors)),)
        return error


def members_of(model: Model) -> list[Model]:
    """Return the models that may answer in this one's name: a FallbackModel's own, or else itself."""
    if not isinstance(model, FallbackModel):
        return [model]
    return [member for each in model.models for member in members_of(each)]


def as_model(given: object, registry: Registry, **settings: object) -> Model:
    """Return the model for a spec, a model, or a list of them. `settings` go to each spec's factory."""
    if isinstance(given, (list, tuple)):
        return FallbackModel([as_model(each, registry, **settings) for each in given])
    model = registry.models.build(given, **settings) if isinstance(given, str) else given
    if hasattr(model, "bind_tools") and not isinstance(model, Model):  # Its repr may show its key.
        raise TypeError(
            f"{type(model).__name__} is a langchain-core model. Here, give "
            "agentcore.langchain.LangchainModel(model), or a spec such as 'openai:MODEL'."
        )
    if hasattr(model, "with_fallbacks"):  # Likewise.
        raise TypeError(f"A {type(model).__name__} is no chat model. Give the chat model that is inside it.")
    if not isinstance(model, Model):
        raise TypeError(
            f"A model is a spec such as 'openai:MODEL', or an instance of agentcore.Model, not {given!r}."
        )
    return model
