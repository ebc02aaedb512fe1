"""Files from the Hugging Face hub. What has been downloaded is found without asking the hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agentcore import AuthenticationError, ModelError, UnavailableError


def downloaded_files(repository: str) -> dict[str, Path]:
    """The repository's files that are in the hub client's cache, by name."""
    from huggingface_hub.constants import HF_HUB_CACHE

    folder = Path(HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    try:
        snapshot = folder / "snapshots" / (folder / "refs" / "main").read_text().strip()
    except OSError:
        return {}
    return {file.relative_to(snapshot).as_posix(): file for file in snapshot.rglob("*") if file.is_file()}


def list_files(repository: str) -> list[str]:
    """The names of the repository's files on the hub."""
    from huggingface_hub import model_info

    with _translating_failures(repository):
        # Not list_repo_files, which spends half a minute on noisy retries when there is no network.
        return [file.rfilename for file in model_info(repository, timeout=60).siblings or ()]


def fetch(repository: str, name: str) -> Path:
    """Return the path of a repository's file, downloading it if it is not in the cache."""
    from huggingface_hub import hf_hub_download

    from ._progress import ProgressBar

    if downloaded := downloaded_files(repository).get(name):
        return downloaded
    with _translating_failures(repository):
        return Path(hf_hub_download(repository, name, tqdm_class=ProgressBar))


@contextmanager
def _translating_failures(repository: str) -> Iterator[None]:
    """Raise the hub client's failures as AgentCore's errors."""
    from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError

    try:
        yield
    except GatedRepoError as error:
        raise AuthenticationError(
            f"{repository} is gated. Accept its terms on huggingface.co, and set HF_TOKEN."
        ) from error
    except (RepositoryNotFoundError, HFValidationError) as error:
        raise ModelError(
            f"{repository} is neither a path here nor a repository on the Hugging Face hub. "
            "Check its spelling, or set HF_TOKEN if it is private."
        ) from error
    except Exception as error:  # The client lets through the errors of whichever transport it has.
        cause = error.__cause__ or error
        first_line, _, _ = str(cause).strip().partition("\n")
        reason = first_line.rstrip(".") or type(cause).__name__
        raise UnavailableError(
            f"{repository} could not be downloaded from the Hugging Face hub ({reason}). "
            "Check the connection and the disk's free space, or name a GGUF file that you have.",
            retryable=False,  # The client retries a download itself.
        ) from error
