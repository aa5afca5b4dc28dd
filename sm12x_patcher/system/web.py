"""HTTP with timeouts and retries. Messages name only the host, as any other part may be secret."""

import os
import time
from collections.abc import Callable, Mapping
from typing import TypeVar
from urllib.parse import unquote, urlsplit

import requests
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth

from sm12x_patcher.errors import Sm12xError
from sm12x_patcher.system.log import log
from sm12x_patcher.system.pip_settings import pip_setting

T = TypeVar("T")

# Seconds to wait before each further attempt.
PAUSES = (0.25, 1.0, 2.0)
LONGEST_PAUSE = 30
_PASSING = frozenset({408, 429, 500, 502, 503, 504})


class WebError(Sm12xError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class BadReply(Exception):
    """Raised by a reader to have the request made again. Completes "the server ..."."""


def timeout() -> float:
    """How long a server may stay silent."""
    try:
        if 0 < (seconds := float(os.environ.get("SM12X_TIMEOUT") or 30)) < 1e6:
            return seconds
    except ValueError:
        pass
    raise Sm12xError("SM12X_TIMEOUT must be a number of seconds above 0.")


def origin(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname:
            return f"{parts.scheme}://{parts.hostname}" + (f":{parts.port}" if parts.port else "")
    except ValueError:
        pass
    raise Sm12xError(
        "The address is not a valid http:// or https:// one. "
        "Special characters in a password must be percent-encoded."
    )


class Client:
    """Sends the credentials in `address` to that address's own host, and to no other."""

    def __init__(self, address: str) -> None:
        self._home = origin(address)
        parts = urlsplit(address)
        self.address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        self._auth = HTTPBasicAuth(user.encode(), password.encode()) if user or password else None
        self._timeout = timeout()
        self._cert = pip_setting("cert")
        self._session = requests.Session()
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(pool_maxsize=64))

    def get(
        self,
        url: str,
        read: Callable[[requests.Response], T],
        headers: Mapping[str, str] | None = None,
        *,
        expected: tuple[int, ...] = (),
    ) -> T:
        """What `read` makes of the reply. It sees successes, and the `expected` statuses."""
        host = origin(url)
        log.info("GET %s %s", host, (headers or {}).get("Range", ""))
        for pause in (*PAUSES, None):
            status, asked = None, ""
            try:
                with self._session.get(
                    url,
                    headers=headers,
                    auth=self._auth if host == self._home else None,
                    timeout=self._timeout,
                    verify=self._cert,
                    stream=True,
                ) as reply:
                    if reply.ok or reply.status_code in expected:
                        return read(reply)
                    status, asked = reply.status_code, reply.headers.get("Retry-After", "")
                    problem = f"answered with status {status}"
            except BadReply as error:
                problem = str(error)
            except requests.RequestException as error:
                problem = self._explain(error)
            wait = int(asked) if asked.isdecimal() else 0
            if pause is None or wait > LONGEST_PAUSE or (status and status not in _PASSING):
                break
            time.sleep(max(pause, wait))
        advice = (
            "Check the credentials."
            if status in (401, 403)
            else "Check the address, or try again later."
        )
        raise WebError(f"{host} {problem}. {advice}", status)

    def _explain(self, error: requests.RequestException) -> str:
        if isinstance(error, requests.exceptions.SSLError):
            return "has a certificate that is not trusted (PIP_CERT names the ones to trust)"
        if isinstance(error, requests.Timeout) or "timed out" in str(error):
            return f"was silent for {self._timeout:g} s (SM12X_TIMEOUT sets the limit)"
        if isinstance(error, requests.exceptions.ChunkedEncodingError):
            return "cut its reply short"
        return "cannot be reached"
