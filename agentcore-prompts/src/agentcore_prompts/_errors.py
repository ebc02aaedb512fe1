"""What rendering raises."""


class MissingVariablesError(KeyError):
    """A template was rendered without a value for some of its variables."""

    @property
    def names(self) -> tuple[str, ...]:
        """Every variable that lacks a value, in the template's order."""
        return self.args

    def __str__(self) -> str:
        # KeyError would print the repr of its arguments.
        *others, last = map(repr, self.names)
        if others:
            return f"The prompt needs values for the variables {', '.join(others)} and {last}."
        return f"The prompt needs a value for the variable {last}."
