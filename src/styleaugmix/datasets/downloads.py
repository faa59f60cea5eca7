"""Large files, fetched so that a cut connection loses nothing."""

import hashlib
from pathlib import Path

import requests

from ..core.errors import JobError
from ..runtime.progress import progress
from ..runtime.web import PassingFault, get, public, with_retries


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
