"""The classes that this process has met in a schema or stored, by the name that the journal gives them.

That is how a class defined inside a function is found again.
"""

from __future__ import annotations

import typing
import weakref
from contextlib import suppress

seen_classes: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()


def class_name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def see_annotation(annotation: object) -> None:
    """Note every class that an annotation names, and those of their fields."""
    if not isinstance(annotation, type) or typing.get_origin(annotation):
        for argument in typing.get_args(annotation):
            see_annotation(argument)
    elif annotation.__module__ != "builtins" and seen_classes.get(class_name(annotation)) is not annotation:
        seen_classes[class_name(annotation)] = annotation
        if model_fields := getattr(annotation, "__pydantic_fields__", None):
            for field in model_fields.values():
                see_annotation(field.annotation)
        else:
            with suppress(NameError, TypeError):  # A forward reference that only a type checker can see.
                for hint in typing.get_type_hints(annotation).values():
                    see_annotation(hint)
