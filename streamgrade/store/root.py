"""Making a store's folder. The Recorder does this too, so it imports nothing heavy."""

from pathlib import Path

DEFAULT_STORE = Path(".streamgrade")


def make_root(root: Path) -> None:
    """Create the folder for its owner alone, and keep the payments in it out of git."""
    try:
        root.mkdir(0o700, parents=True)
    except FileExistsError:
        if any(root.iterdir()):
            return
    (root / ".gitignore").write_text("*\n")
