"""The errors of models, tools and plugins."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agentcore._contract.messages import Message


class AgentCoreError(Exception):
    """The base of every error whose message alone is fit to show a user."""


class ModelError(AgentCoreError):
    """A model call failed. Every provider's failures are this, or one of its subclasses.

    One that is `retryable` is tried again up to `max_retries` times, unless a chunk other than `Usage` was
    delivered. The wait is `retry_after`, or else about 0.25 seconds and then twice as long each time. A
    `retry_after` of over 60 seconds is not waited for.
    """

    retryable = False
    """Whether the same request may succeed in a moment."""
    retry_after: "float | None" = None
    """The seconds that the provider asked us to wait."""
    partial: "Message | None" = None
    """What had arrived of the reply, when `invoke` or `ainvoke` failed partway."""

    def __init__(
        self, message: str = "", *, retryable: "bool | None" = None, retry_after: "float | None" = None
    ) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        if retryable is not None:
            self.retryable = retryable


class AuthenticationError(ModelError):
    """The provider refused the key, or the key may not do this."""


class RateLimitError(ModelError):
    """Too many requests for now; `retry_after` has the wait, if the provider gave one."""

    retryable = True


class QuotaError(ModelError):
    """The account's credit or quota is spent, so waiting will not help."""


class ContextTooLongError(ModelError):
    """The request does not fit in the model's context."""


class RefusedError(ModelError):
    """The model, or the provider's filter, declined to answer."""


class CutShortError(ModelError):
    """The reply stopped where it cannot be used: before its end mark, or inside a tool call."""


class OutputMismatchError(ModelError):
    """The reply is whole, but does not fit the request's `output_schema`. `partial` has it."""


class UnavailableError(ModelError):
    """The server could not be reached, or failed."""

    retryable = True


class UnsupportedError(ModelError):
    """The request needs something that the model lacks, so it was not sent."""


class OutcomeUnknownError(AgentCoreError):
    """An effect or a tool cannot tell whether it took effect. One that raises this is never retried."""


class ToolError(AgentCoreError):
    """A failure that a tool expects. Its text goes to the model, which can then try something else."""


class ToolArgumentsError(ToolError):
    """A call's arguments do not fit its tool, so the tool did not run."""


class ToolDefinitionError(AgentCoreError, ValueError):
    """Something cannot be made a tool, or two tools share a name."""


class SpecError(AgentCoreError, LookupError):
    """Nothing is registered under a name, or under a spec's prefix."""


class PluginError(AgentCoreError):
    """A plugin is broken, or two claim one name."""


class SettingError(AgentCoreError, ValueError):
    """A factory's argument or setting is unknown or unusable."""


class MissingSettingError(SettingError):
    """A setting that is needed was given neither as a keyword nor in the environment."""
