"""The kit's own loaders. Each runs in the converter's process, and opens nothing that a file points to.

A file becomes Markdown that keeps its facts: a footnote's mark is `$25^1^`, and a struck-out price `~~$30~~`.
The libraries were chosen because they show where text is raised, while all-in-one converters turned that fee
into `$251`. They are also permissively licensed, and need no models.
"""
