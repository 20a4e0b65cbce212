"""The secret behind the pseudonyms. It stays outside the case set and its repository."""

import hmac
import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from streamgrade.errors import StreamgradeError

KEY_VARIABLE = "STREAMGRADE_PSEUDONYM_KEY"
# A set holds the key's fingerprint, so a key that can be guessed would be found.
_LEAST_CHARS = 32


@dataclass(frozen=True)
class Key:
    secret: bytes = field(repr=False)

    def draw(self, *purpose: object) -> bytes:
        """Return 64 bytes that only this key and this purpose give."""
        return hmac.digest(self.secret, ascii(purpose).encode(), "sha512")

    def below(self, limit: int, *purpose: object) -> int:
        return int.from_bytes(self.draw(*purpose)) % limit

    def only_for(self, case_id: str) -> "Key":
        return Key(self.draw("key", case_id))

    def stand_in_id(self, case_id: str) -> str:
        return f"curated-{self.draw('case', case_id)[:6].hex()}"

    @property
    def fingerprint(self) -> str:
        return self.draw("fingerprint")[:6].hex()


def default_key_file() -> Path:
    folder = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return Path(folder) / "streamgrade" / "pseudonym.key"


def load_key(named: Path | None, case_set: Path) -> tuple[Key, Path | None]:
    """Return the key, and its file if that is new. Only the default file is ever made."""
    if named is None and (given := os.environ.get(KEY_VARIABLE)):
        return _checked(os.fsencode(given), KEY_VARIABLE), None
    path, folder = named or default_key_file(), case_set.resolve()
    shared = next((up for up in (folder, *folder.parents) if (up / ".git").exists()), folder)
    if path.resolve().is_relative_to(shared):
        raise StreamgradeError(
            f"The key file {path} is inside {shared}, and would be committed with the cases. "
            f"Move it out and pass --key-file, or set {KEY_VARIABLE}."
        )
    is_new = named is None and not path.exists()
    if is_new:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        path.touch(0o600, exist_ok=False)
        path.write_text(secrets.token_hex(32) + "\n")
    return _checked(path.read_bytes(), str(path)), path if is_new else None


def _checked(secret: bytes, source: str) -> Key:
    if len(secret.strip()) < _LEAST_CHARS:
        raise StreamgradeError(
            f"The key in {source} is under {_LEAST_CHARS} characters. Make one with "
            "`openssl rand -hex 32`."
        )
    return Key(secret.strip())
