"""Writing a starter project."""

from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

from streamgrade.errors import StreamgradeError

_PACKAGE = files("streamgrade.harness")
# Where a file goes, if not to its own path in `starter`.
_MOVED = {"workflow.yml": ".github/workflows/streamgrade.yml", "prompt.txt": "agents/prompt.txt"}
_EXAMPLES = ("careful.py", "eager.py")


def write_project(folder: Path) -> list[Path]:
    """Write every file, or none if that would replace one."""
    sources = {_MOVED.get(name, name): file for name, file in _walk(_PACKAGE / "starter")}
    sources |= {f"agents/{name}": _PACKAGE / "examples" / name for name in _EXAMPLES}
    contents = {folder / name: sources[name].read_bytes() for name in sorted(sources)}
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise StreamgradeError(f"{path} exists, and init replaces nothing. Name a new folder.")
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return list(contents)


def _walk(folder: Traversable, prefix: str = "") -> Iterator[tuple[str, Traversable]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _walk(entry, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name, entry
