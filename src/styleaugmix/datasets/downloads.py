"""Large files, fetched so that a cut connection loses nothing where the server can resume."""

import hashlib
from http import HTTPStatus
from pathlib import Path

import requests

from ..core.errors import JobError
from ..runtime.progress import progress
from ..runtime.web import PassingFault, Refused, get, public, with_retries

# How far an archive that is packed anew for each request may be from its published size.
_LEAST_SHARE, _MOST_SHARE = 0.5, 2


def download(url: str, path: Path, size: int, sha256: str | None = None) -> None:
    """Fetch a file, carrying on from where an earlier attempt stopped.

    Args:
        url: Its address.
        path: Where it appears once it is whole.
        size: Its size in bytes. Without `sha256` this is only a guide, and the caller checks the content.
        sha256: Its checksum.
    """
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_name(f".{path.name}.part")
    part.touch()
    least, most = (size, size) if sha256 else (int(_LEAST_SHARE * size), _MOST_SHARE * size)
    furthest = part.stat().st_size

    def wrong_size(verb: str, count: int) -> JobError:
        expected = f"{size:,}" if sha256 else f"about {size:,}"
        return JobError(f"{public(url)} {verb} {count:,} bytes where {expected} are expected.")

    def attempt() -> bool:
        """Whether the file is now whole. An attempt that got further than any before is not a failure."""
        nonlocal furthest
        reply, offset = _from_offset(session, url, part.stat().st_size, most)
        if reply is None:
            return True
        try:
            with reply, part.open("ab") as file:
                if "Content-Length" in reply.headers:
                    announced = offset + int(reply.headers["Content-Length"])
                    if not least <= announced <= most:
                        raise wrong_size("offers", announced)
                file.truncate(offset)
                for chunk in reply.iter_content(1 << 16):
                    offset += file.write(chunk)
                    update(offset >> 20)
                    if offset > most:
                        break
                if not least <= offset <= most:
                    file.truncate(0)
                    raise wrong_size("sent", offset)
            return True
        except requests.RequestException:
            if offset <= furthest:
                raise
            furthest = offset
            return False

    with requests.Session() as session, progress(f"{path.name} (MB)", size >> 20) as update:
        while not with_retries(url, attempt):
            pass
    if sha256:
        with part.open("rb") as file:
            intact = hashlib.file_digest(file, "sha256").hexdigest() == sha256
        if not intact:
            part.unlink()
            raise JobError(f"{path.name} arrived with the wrong checksum, and was discarded. Run the command again.")
    part.replace(path)


def _from_offset(session: requests.Session, url: str, start: int, most: int) -> tuple[requests.Response | None, int]:
    """A reply with the rest of the file, or with all of it where the server cannot resume, and where it starts.

    There is none if nothing is missing.
    CodaLab answers 400 to a range with no end, and to any range of a folder, which it packs as it sends.
    """
    if not start:
        return get(session, url), 0
    try:
        reply = get(session, url, f"{start}-{max(start, most)}")
    except Refused as error:
        if error.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return None, start
        if error.status != HTTPStatus.BAD_REQUEST:
            raise
        return get(session, url), 0
    if reply.status_code == 206 and reply.headers.get("Content-Range", f"bytes {start}-").startswith(f"bytes {start}-"):
        return reply, start
    reply.close()
    if reply.status_code == 206:
        raise PassingFault("it sent another range than was asked")
    return get(session, url), 0  # a plain 200 may hold the range or the whole, and nothing says which
