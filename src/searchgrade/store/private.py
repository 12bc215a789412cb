"""What one user alone may read: the secret behind hidden splits, and the folder for what is made from it."""

import hashlib
import hmac
import os
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from searchgrade.errors import GradingError

SECRET_VARIABLE = "SEARCHGRADE_SECRET_FILE"
_FEWEST_CHARACTERS = 32  # 128 bits, in hexadecimal
_FEWEST_RAW_BYTES = 16
_MOST_BYTES = 4096
_MAKE_ONE = "Make one with: (umask 077; openssl rand -hex 32 > FILE)"


def private_folder() -> Path:
    """Return the user's own folder, which is made if it is missing and is closed to all other users."""
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "searchgrade")
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if folder.stat().st_mode & 0o077:
            folder.chmod(0o700)
    except OSError as error:
        raise GradingError(
            f"{folder} is needed for hidden splits, and cannot be made ({error.strerror}). "
            "Set XDG_STATE_HOME to a folder that you may write to."
        ) from error
    return folder.absolute()


@dataclass(frozen=True)
class Key:
    """A source of random streams and ids. None of them tells anything of another, or of the key."""

    material: bytes = field(repr=False)

    @classmethod
    def public(cls, seed: int) -> Key:
        return cls(f"seed {seed}".encode())

    def derive(self, *purpose: object) -> Key:
        return Key(hmac.digest(self.material, repr(purpose).encode(), hashlib.sha256))

    def number(self, *purpose: object) -> int:
        return int.from_bytes(self.derive(*purpose).material)

    def hex(self, *purpose: object) -> str:
        return self.derive(*purpose).material.hex()

    @property
    def digest(self) -> str:
        """Return a name for the key that is safe to publish."""
        return self.hex("digest")


def _drawn_once(name: str) -> Path:
    """Return a file of 256 random bits in the private folder."""
    path = private_folder() / name
    if not path.exists():
        draft = path.with_name(f".{name}.{secrets.token_hex(4)}")
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            print(secrets.token_hex(32), file=file, flush=True)
            os.fsync(file)
        with suppress(FileExistsError):  # a grading that started at the same moment drew it first
            os.link(draft, path)
        draft.unlink()
    return path


def user_tag() -> str:
    """Return a word that tells this private folder from all others, for its files in a shared cache."""
    return _drawn_once("tag").read_text()[:8]


def secret_file(named: Path | None) -> Path:
    """Return the file that the setting or the environment names, or else the user's own."""
    given = named or os.environ.get(SECRET_VARIABLE)
    return Path(given).expanduser().absolute() if given else _drawn_once("secret")


def read_secret(named: Path | None) -> Key:
    path = secret_file(named)
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        # The path is not quoted, in case the secret itself was given in its place.
        raise GradingError(
            f"`secret` or {SECRET_VARIABLE} must name a file that holds the secret, and it cannot be read "
            f"({error.strerror}). {_MAKE_ONE}"
        ) from None
    # An editor may add a byte-order mark or change the line's end, and it is still the same secret.
    material = content.removeprefix(b"\xef\xbb\xbf").strip()
    fewest = _FEWEST_CHARACTERS if material.isascii() else _FEWEST_RAW_BYTES
    if not fewest <= len(material) <= _MOST_BYTES:
        raise GradingError(
            f"{path} must hold a secret of {_FEWEST_CHARACTERS} to {_MOST_BYTES} characters. {_MAKE_ONE}"
        )
    return Key(material)
