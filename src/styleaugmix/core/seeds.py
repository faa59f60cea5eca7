"""Seeds derived from names, so that any step or slide can be redone alone with the same draws."""

import hashlib


def derive_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256("/".join(map(str, parts)).encode()).digest()[:8]) >> 1
