"""From what a user names, on the disk or on the hub, to a GGUF file that the engine can load."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from agentcore import ModelError

from . import _hub
from ._formats import SavedModel, choose_files, explain_no_choice

_REPOSITORY = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:[/:](?P<wanted>.+))?", re.ASCII)


@dataclass(frozen=True)
class Conversion:
    """How safetensors become a GGUF for one use."""

    converter: str
    """Its class, by name: it needs NumPy, which a model that is converted already never imports."""
    folder_name: str
    """Raise its version whenever the conversion would write something else."""

    @property
    def folder(self) -> Path:
        caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
        return Path(os.environ.get("AGENTCORE_CACHE") or caches / "agentcore").expanduser() / self.folder_name


CHAT = Conversion("agentcore_local._smollm:SmolLM", "gguf-q8_0-v1")
EMBEDDING = Conversion("agentcore_local._bert:Bert", "gguf-embedding-v1")
RERANKING = Conversion("agentcore_local._cross_encoder:CrossEncoder", "gguf-reranking-v1")


@dataclass(frozen=True)
class OnDisk:
    """A GGUF file, or a model's folder."""

    path: Path

    def gguf(self, conversion: Conversion) -> Path:
        """Return the GGUF file to load, converting the folder's safetensors if they are new or changed."""
        if not self.path.is_dir():
            return self.path
        listing = [file.name for file in self.path.glob("*")]
        listing += [f"{file.parent.name}/{file.name}" for file in self.path.glob("*/config.json")]
        names = choose_files(listing)
        files = [self.path / name for name in names]
        if not files:
            raise explain_no_choice(str(self.path), listing)
        if files[0].suffix.lower() == ".gguf":
            return files[0]
        # A folder's files can change, so their sizes and times are in the name of its conversion.
        place = _digest(self.path)
        version = _digest([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files])
        target = conversion.folder / f"folder--{place}--{version}.gguf"
        if not target.exists():
            _convert(SavedModel(str(self.path), names, self.path.joinpath), conversion, target)
            for outdated in set(conversion.folder.glob(f"folder--{place}--*.gguf")) - {target}:
                outdated.unlink(missing_ok=True)
        return target


@dataclass(frozen=True)
class OnHub:
    """A repository, and perhaps the name or quantization of one of its GGUF files."""

    repository: str
    wanted: str

    def gguf(self, conversion: Conversion) -> Path:
        """Return the GGUF file to load, downloading and converting what is not yet in a cache."""
        target = conversion.folder / f"hub--{self.repository.replace('/', '--')}.gguf"
        if not self.wanted and target.exists():
            return target
        names = choose_files(_hub.downloaded_files(self.repository), self.wanted)
        if not names:
            listing = _hub.list_files(self.repository)
            if not (names := choose_files(listing, self.wanted)):
                raise explain_no_choice(self.repository, listing, self.wanted)
        if names[0].lower().endswith(".gguf"):
            first, *_other_shards = map(self._fetch, names)
            return first
        _convert(SavedModel(self.repository, names, self._fetch), conversion, target)
        return target

    def _fetch(self, name: str) -> Path:
        return _hub.fetch(self.repository, name)


def parse_source(text: str) -> OnDisk | OnHub:
    """Read the argument of a spec. What exists on the disk wins over a repository of the same name."""
    path = os.path.expanduser(text)
    if os.path.exists(path):
        return OnDisk(Path(path).absolute())
    named = _REPOSITORY.fullmatch(text)
    is_mistyped_path = text.lower().endswith(".gguf") and (
        text.count("/") + text.count(":") < 2 or os.path.isdir(os.path.dirname(path))
    )
    if named and not is_mistyped_path:
        return OnHub(named["repository"], named["wanted"] or "")
    raise ModelError(
        f"There is no file or folder {text!r}. After 'local:', give a GGUF file, a model's folder, "
        "or a Hugging Face repository as OWNER/REPO or OWNER/REPO/FILE.gguf."
    )


def _convert(saved: SavedModel, conversion: Conversion, target: Path) -> None:
    """Write `target` whole or not at all, and once, however many processes ask."""
    from filelock import FileLock

    converter = resolve_name(conversion.converter)(saved)
    weights = saved.weights()
    unfinished = target.with_suffix(".unfinished")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if target.exists():
                return
            try:
                converter.write(weights, unfinished)
                with unfinished.open("r+b") as written:
                    os.fsync(written.fileno())
                unfinished.replace(target)
            finally:
                unfinished.unlink(missing_ok=True)
    except OSError as error:
        raise ModelError(
            f"{saved.source} could not be converted into {target.parent}: {error}. "
            "Set AGENTCORE_CACHE to a folder that has room and can be written."
        ) from error


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
