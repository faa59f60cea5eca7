"""HTTP with retries, for servers that drop connections and ask for patience."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import requests
import tenacity

from ..core.errors import JobError

ATTEMPTS = 8
FIRST_WAIT_S = 0.25
_LONGEST_WAIT_S = 60
_TIMEOUT_S = (15, 60)
_MOST_FAILURES_IN_A_ROW = 25


class Unreachable(JobError):
    """Every attempt failed."""


class Refused(JobError):
    """The server answered that the request itself is wrong."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class PassingFault(Exception):
    """A bad reply that the next attempt may not get."""

    def __init__(self, cause: str, wait_s: float = 0) -> None:
        super().__init__(cause)
        self.wait_s = wait_s


def with_retries[T](url: str, attempt: Callable[[], T]) -> T:
    back_off = tenacity.wait_exponential(FIRST_WAIT_S)

    def wait(state: Any) -> float:
        return min(_LONGEST_WAIT_S, max(back_off(state), getattr(state.outcome.exception(), "wait_s", 0)))

    passing = (PassingFault, requests.RequestException)
    retrying = tenacity.Retrying(
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=wait,
        retry=tenacity.retry_if_exception_type(passing),
        reraise=True,
    )
    try:
        return retrying(attempt)
    except passing as error:
        cause = error if isinstance(error, PassingFault) else type(error).__name__
        raise Unreachable(f"{public(url)} failed {ATTEMPTS} times ({cause}). Try again later.") from error


def until_outage[T, Outcome](outcomes: Iterable[tuple[T, Outcome]]) -> Iterator[tuple[T, Outcome]]:
    """Pass on each slide with its outcome, but stop the job once the server seems to be down for all of them."""
    in_a_row = 0
    for slide, outcome in outcomes:
        in_a_row = in_a_row + 1 if isinstance(outcome, Unreachable) else 0
        if in_a_row >= _MOST_FAILURES_IN_A_ROW:
            raise JobError(f"{in_a_row} slides in a row could not be fetched: {outcome} The same command resumes.")
        yield slide, outcome


def get(session: requests.Session, url: str, byte_range: str | None = None, **parameters: Any) -> requests.Response:
    """A successful reply whose body has not been read yet."""
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={byte_range}"} if byte_range else {})
    reply = session.get(url, params=parameters, headers=headers, stream=True, timeout=_TIMEOUT_S)
    if reply.ok:
        return reply
    reply.close()
    if reply.status_code in (408, 429) or reply.status_code >= 500:
        wait = reply.headers.get("Retry-After", "")
        raise PassingFault(f"HTTP {reply.status_code}", int(wait) if wait.isdigit() else 0)
    raise Refused(f"{public(url)} answered HTTP {reply.status_code}. Check the address.", reply.status_code)


def public(url: str) -> str:
    """The address without the password or signed query that it may carry."""
    scheme, separator, rest = url.partition("?")[0].partition("://")
    host, slash, path = rest.partition("/")
    return scheme + separator + host.rpartition("@")[2] + slash + path
