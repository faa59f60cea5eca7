"""How features were made, and whether two sets of them may go into one model."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from ..core.records import Format
from ..data.spacing import ONE_MAGNIFICATION

MAX_WIDTH = 65_536


@dataclass(frozen=True)
class FeatureDescription:
    """How features were made. Another tool's files state only a part of this, and the rest is None.

    Attributes:
        width: How many features a tile has.
        encoder: The encoder's name.
        fingerprint: A digest of its weights, input size and pooling.
        pooling: `cls`, `cls+mean` or `pooled`.
        input_size: The side that it scaled tiles to.
        size: A tile's side in pixels, as it was cut.
        mpp: The spacing of those pixels.
        translator: The checksum of the translator that restained or normalised the tiles, if one did.
        normalised: A digest of that translator and of the reference that every tile was normalised to, if any.
        encoder_source: The encoder's short name, id or folder, to embed more slides with.
        translator_source: The same for a translator other than the shipped one.
        like: The reference whose stain the tiles were given.
    """

    width: Annotated[int, Meta(ge=1, le=MAX_WIDTH)]
    encoder: str | None = None
    fingerprint: str | None = None
    pooling: str | None = None
    input_size: int | None = None
    size: int | None = None
    mpp: float | None = None
    translator: str | None = None
    normalised: str | None = None
    encoder_source: str | None = None
    translator_source: str | None = None
    like: str | None = None

    def __str__(self) -> str:
        encoder = self.encoder or "an encoder that the file does not name"
        how = f" at {self.input_size} px, pooled by {self.pooling}" if self.pooling else ""
        tiles = f", from tiles of {self.tile_um:.0f} µm" if self.tile_um else ""
        return f"{self.width} features of {encoder}{how}{tiles}{', normalised' if self.normalised else ''}"

    @property
    def tile_um(self) -> float | None:
        """A tile's side in microns."""
        return self.size * self.mpp if self.size and self.mpp else None

    def differs_in(self, other: "FeatureDescription") -> str | None:
        """What keeps these features and those of `other` out of one model, if anything does."""
        if (self.width, self.fingerprint or self.encoder) != (other.width, other.fingerprint or other.encoder):
            return "the encoder or its weights"
        if self.normalised != other.normalised:
            return "the stain that they were normalised to"
        if (
            self.tile_um
            and other.tile_um
            and not 1 / ONE_MAGNIFICATION < self.tile_um / other.tile_um < ONE_MAGNIFICATION
        ):
            return "the tiles' extent"
        return None


FEATURES_FORMAT = Format("features", FeatureDescription)
