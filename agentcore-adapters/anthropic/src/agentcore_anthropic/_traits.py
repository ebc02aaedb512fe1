"""What one Claude model takes, as told by its name and its platform."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ._platforms import BEDROCK, Platform

# It reads claude-opus-4-8 and claude-3-5-haiku, also inside Bedrock's and Vertex AI's longer names.
_NAME = re.compile(r"claude-(?:(?P<family>[a-z]+)-)?(?P<major>\d{1,2})(?:[-.](?P<minor>\d))?(?!\d)")
_NEWEST = (99, 0)


@dataclass(frozen=True, slots=True)
class Traits:
    """The rules of one model. A name without a version, such as a deployment's, counts as the newest."""

    name: str
    platform: Platform
    family: str
    version: tuple[int, int]

    @classmethod
    def of(cls, name: str, platform: Platform) -> Traits:
        """Read a model's name."""
        match = _NAME.search(name.lower())
        if match is None:
            return cls(name, platform, "", _NEWEST)
        return cls(name, platform, match["family"] or "", (int(match["major"]), int(match["minor"] or 0)))

    @property
    def is_known(self) -> bool:
        """Whether the name shows a version. If not, only the server can tell what the model refuses."""
        return self.version != _NEWEST

    @property
    def default_max_tokens(self) -> int:
        """The limit of a request that sets none, since the API needs one. It leaves room for thinking."""
        if self.version >= (3, 7):
            return 32_000
        return 8_192 if self.version >= (3, 5) else 4_096

    @property
    def can_think(self) -> bool:
        return self.version >= (3, 7)

    @property
    def thinks_adaptively(self) -> bool:
        """Whether it takes a level of effort. Older models take a budget of tokens."""
        return self.version >= (4, 6)

    @property
    def has_xhigh_effort(self) -> bool:
        return self.version >= (4, 7)

    @property
    def no_thinking_type(self) -> str | None:
        """The type of `thinking` that turns it off, or None if the model always thinks."""
        if (self.family, self.version) == ("sonnet", (5, 5)):
            return "between_tools"
        always_thinks = self.family in ("fable", "mythos") or (
            self.version >= (5, 5) and self.family != "haiku"
        )
        return None if always_thinks else "disabled"

    @property
    def binds_thinking(self) -> bool:
        """Whether it refuses a block of thinking once anything before that block has changed."""
        return self.version >= (5, 1)

    @property
    def refuses_sampling(self) -> bool:
        return self.is_known and self.version >= (4, 7)

    @property
    def refuses_temperature_with_top_p(self) -> bool:
        return self.is_known and self.version >= (4, 1)

    @property
    def refuses_forced_calls(self) -> bool:
        return self.is_known and self.version >= (5, 1) and self.family != "haiku"

    @property
    def enforces_schemas(self) -> bool:
        """Whether the server can hold a reply to a schema."""
        return self.version >= (4, 5) and not (self.platform is BEDROCK and self.family == "fable")

    @property
    def places_cache_marks(self) -> bool:
        """Whether the server can mark the conversation's end itself. Bedrock cannot for every model."""
        return self.platform is not BEDROCK
