import http.client
import json
from typing import Any
from urllib.parse import urlsplit

from kvferry._errors import KVFerryError, NoAnswerError

TIMEOUT_S = 60


class Rest:
    """One thread's connection to the sidecar."""

    def __init__(self, url: str, token: str) -> None:
        parts = urlsplit(url)
        if parts.scheme != "http" or not parts.hostname:
            raise ValueError(f"{url!r} is not a sidecar's URL, like 'http://127.0.0.1:8080'")
        self._url = url
        self._connection = http.client.HTTPConnection(parts.netloc, timeout=TIMEOUT_S)
        self._headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})

    def call(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        data = None if body is None else json.dumps(body, separators=(",", ":")).encode()
        try:
            self._connection.request(method, path, data, self._headers)
            response = self._connection.getresponse()
            answer: dict[str, Any] = json.loads(response.read())
        except (OSError, http.client.HTTPException, json.JSONDecodeError) as error:
            self._connection.close()
            raise NoAnswerError("sidecar_unreachable", f"no sidecar answers at {self._url}: {error}") from None
        if response.status >= 400:
            raise KVFerryError(answer.get("code", "internal"), answer.get("detail", f"HTTP {response.status}"))
        return answer

    def close(self) -> None:
        self._connection.close()
