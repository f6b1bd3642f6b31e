from collections.abc import Mapping
from typing import Any


class KVFerryError(Exception):
    """A refusal or a failure. `code` is stable, and `detail` names the cause."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"


class NoAnswerError(KVFerryError):
    """The sidecar may or may not have carried out the call."""


def error_in(answer: Mapping[str, Any]) -> KVFerryError | None:
    error = answer.get("error")
    return KVFerryError(error["code"], error["detail"]) if error else None
