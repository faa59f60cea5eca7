"""HTTP with retries, for servers that drop connections and ask for patience."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import requests
import tenacity

from ..errors import JobError
from ..jobs.progress import progress

T = TypeVar("T")

ATTEMPTS = 8
FIRST_WAIT_S = 0.25
_LONGEST_WAIT_S = 60
_TIMEOUT_S = (15, 60)


class Unreachable(JobError):
    """Every attempt failed."""


class PassingFault(Exception):
    """A bad reply that the next attempt may not get."""

    def __init__(self, cause: str, wait_s: float = 0) -> None:
        super().__init__(cause)
        self.wait_s = wait_s


def with_retries(url: str, attempt: Callable[[], T]) -> T:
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


def get(session: requests.Session, url: str, byte_range: str | None = None, **parameters: Any) -> requests.Response:
    """A successful reply whose body has not been read yet."""
    headers = {"Accept-Encoding": "identity", "Range": f"bytes={byte_range}"} if byte_range else {}
    reply = session.get(url, params=parameters, headers=headers, stream=True, timeout=_TIMEOUT_S)
    if reply.ok:
        return reply
    reply.close()
    if reply.status_code in (408, 429) or reply.status_code >= 500:
        wait = reply.headers.get("Retry-After", "")
        raise PassingFault(f"HTTP {reply.status_code}", int(wait) if wait.isdigit() else 0)
    raise JobError(f"{public(url)} answered HTTP {reply.status_code}. Check the address.")


def public(url: str) -> str:
    """The address without the password or signed query that it may carry."""
    scheme, separator, rest = url.partition("?")[0].partition("://")
    host, slash, path = rest.partition("/")
    return scheme + separator + host.rpartition("@")[2] + slash + path


def download(url: str, path: Path, size: int, sha256: str | None = None) -> None:
    """Fetch a file of known size, carrying on from where an earlier attempt stopped."""
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_name(f".{path.name}.part")
    part.touch()

    def attempt() -> None:
        # An attempt that got further is not counted as a failure, however often a long download is cut.
        start = part.stat().st_size
        try:
            with get(session, url, f"{start}-") as reply, part.open("ab") as file:
                resumed = reply.status_code == 206
                offset = start if resumed else 0
                if resumed and not reply.headers.get("Content-Range", f"bytes {start}-").startswith(f"bytes {start}-"):
                    raise PassingFault("it sent another range than was asked")
                if (announced := offset + int(reply.headers.get("Content-Length", size - offset))) != size:
                    raise JobError(f"{public(url)} offers {announced:,} bytes where {size:,} are expected.")
                file.truncate(offset)
                for chunk in reply.iter_content(1 << 16):
                    offset += file.write(chunk[: size + 1 - offset])
                    update(offset >> 20)
                    if offset > size:
                        break
                if offset != size:
                    file.truncate(0)
                    raise JobError(f"{public(url)} sent {offset:,} bytes where {size:,} are expected.")
        except requests.RequestException:
            if part.stat().st_size <= start:
                raise

    with requests.Session() as session, progress(f"{path.name} (MB)", size >> 20) as update:
        while part.stat().st_size < size:
            with_retries(url, attempt)
    if sha256:
        with part.open("rb") as file:
            intact = hashlib.file_digest(file, "sha256").hexdigest() == sha256
        if not intact:
            part.unlink()
            raise JobError(f"{path.name} arrived with the wrong checksum, and was discarded. Run the command again.")
    part.replace(path)
