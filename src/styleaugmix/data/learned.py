"""What a translator or a tuned encoder learned from, in one form for both."""

from dataclasses import dataclass, field, replace

import numpy as np

from .seen import Seen


@dataclass(frozen=True)
class Learned:
    learned_from: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The names of hospitals, slides and patients, by role."""
    learned_images: bytes = b""
    """The images' digests, as little-endian uint64."""
    ids: dict[str, dict[str, tuple[int, ...]]] = field(default_factory=dict)
    """More slides and patients, as `Seen` keeps them."""
    local_ids: bool = False

    @property
    def seen(self) -> Seen:
        return Seen(np.frombuffer(self.learned_images, "<u8", len(self.learned_images) // 8), self.ids, self.local_ids)

    def with_images(self, digests: np.ndarray) -> "Learned":
        return replace(self, learned_images=digests.astype("<u8").tobytes())

    def among(self, digests: np.ndarray) -> "Learned":
        """The same, with only those of its images that have these digests."""
        return self.with_images(np.unique(digests[np.isin(digests, self.seen.digests)]))
