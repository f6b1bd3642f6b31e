import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from kvferry._errors import KVFerryError

T = TypeVar("T")


class Token:
    """The bearer token, which follows its file if it has one. It is empty for a sidecar that needs none."""

    def __init__(self, token: str | None, file: str | os.PathLike[str] | None) -> None:
        if token is not None and file is not None:
            raise ValueError("give a token or a token_file, not both")
        if token is None and file is None:
            token, file = os.environ.get("KVFERRY_TOKEN"), os.environ.get("KVFERRY_TOKEN_FILE")
        self._file = Path(file).absolute() if file else None
        self.value = _first_in(self._file) if self._file else _checked((token or "").strip())

    def presenting(self, call: Callable[[str], T]) -> T:
        """Makes the call again if the token is refused and its file has another."""
        token = self.value
        try:
            return call(token)
        except KVFerryError as error:
            if error.code != "unauthorized" or (fresh := self._reread()) == token:
                raise
        return call(fresh)

    def _reread(self) -> str:
        """A file that is being replaced can be missing or empty for a moment, and then the token stays."""
        if self._file:
            with contextlib.suppress(OSError, ValueError):
                self.value = _first_in(self._file)
        return self.value


def _first_in(file: Path) -> str:
    for line in file.read_text(encoding="utf-8-sig").splitlines():
        if (token := line.strip()) and not token.startswith("#"):
            return _checked(token)
    raise ValueError(f"{file} holds no token")


def _checked(token: str) -> str:
    """http.client would refuse it too, but with the secret in its message."""
    if not (token.isascii() and token.isprintable()):
        raise ValueError("a token is printable ASCII")
    return token
