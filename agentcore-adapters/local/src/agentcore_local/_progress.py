"""The progress bar of downloads and conversions, on standard error."""

import sys
from typing import Any

from huggingface_hub.utils.tqdm import tqdm


class ProgressBar(tqdm):
    """The hub client's bar, but shown in logs too, where minutes of silence would look like a hang."""

    def __init__(self, *args: Any, **options: Any) -> None:
        is_terminal = sys.stderr is not None and sys.stderr.isatty()
        options.update(disable=sys.stderr is None, mininterval=0.1 if is_terminal else 5)
        super().__init__(*args, **options)  # type: ignore[no-untyped-call]
