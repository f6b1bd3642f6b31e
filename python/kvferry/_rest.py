import http.client
import json
import ssl
from typing import Any
from urllib.parse import urlsplit

from kvferry._errors import KVFerryError, NoAnswerError
from kvferry._token import Token

TIMEOUT_S = 60


class Rest:
    """One thread's connection to the sidecar."""

    def __init__(self, url: str, token: Token, ssl_context: ssl.SSLContext | None) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError(f"{url!r} is not a sidecar's URL, like 'http://127.0.0.1:8080'")
        if parts.scheme == "http" and ssl_context:
            raise ValueError(f"an ssl_context needs an https URL, unlike {url!r}")
        self._url = url
        self.token = token
        self._connection = (
            http.client.HTTPSConnection(parts.netloc, timeout=TIMEOUT_S, context=ssl_context)
            if parts.scheme == "https"
            else http.client.HTTPConnection(parts.netloc, timeout=TIMEOUT_S)
        )

    def call(
        self, method: str, path: str, body: object = None, node_id: str | None = None, traceparent: str | None = None
    ) -> dict[str, Any]:
        """With a `node_id`, any other process refuses the call with `pool_not_found`."""
        data = None if body is None else json.dumps(body, separators=(",", ":")).encode()
        wanted = {"Content-Type": "application/json", "KVFerry-Node": node_id, "traceparent": traceparent}
        headers = {name: value for name, value in wanted.items() if value}
        return self.token.presenting(lambda token: self._exchange(method, path, data, headers | _bearing(token)))

    def _exchange(self, method: str, path: str, data: bytes | None, headers: dict[str, str]) -> dict[str, Any]:
        try:
            self._connection.request(method, path, data, headers)
            response = self._connection.getresponse()
            answer: dict[str, Any] = json.loads(response.read())
        except ssl.SSLCertVerificationError as error:
            self._connection.close()
            detail = (
                f"the certificate of {self._url} fails verification ({error.verify_message}): check the ssl_context"
            )
            raise KVFerryError("certificate_rejected", detail) from None
        except (OSError, http.client.HTTPException, json.JSONDecodeError) as error:
            self._connection.close()
            raise NoAnswerError("sidecar_unreachable", f"no sidecar answers at {self._url}: {error}") from None
        if response.status >= 400:
            raise KVFerryError(answer.get("code", "internal"), answer.get("detail", f"HTTP {response.status}"))
        return answer

    def close(self) -> None:
        self._connection.close()


def _bearing(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"} if token else {}
