"""One slide's features, on whichever worker gets it."""

import io
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor

from ..augment.guest import TranslatorSource
from ..core.errors import InputError
from ..core.files import Location, atomic
from ..core.seeds import derive_seed
from ..features.description import FeatureDescription
from ..features.writing import Header, write_features
from ..models.encoders.encoder import Encoder
from ..models.learning import learned_by_encoder, learned_by_translator
from ..runtime.hardware import best_device
from ..slides.digests import slide_digest
from ..slides.slide import SlideSource
from ..translator.translator import Translator
from .embed_settings import EmbedSettings
from .embed_tiles import Patches, Tiles, patch_tiles, slide_tiles
from .restain import style_like

Batches = Iterator[tuple[np.ndarray, np.ndarray]]

# A Dask worker runs tasks in threads, which share one copy of the networks.
_ONE_LOAD_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Networks:
    encoder: Encoder
    translator: Translator | None

    @classmethod
    def load(
        cls, encoder: Location | Encoder, translator: TranslatorSource, restains: bool, settings: EmbedSettings,
        device: str | None,
    ) -> "Networks":  # fmt: skip
        """Networks that the caller made stay where they are, unless a device is named."""
        model = Encoder.load(encoder, size=settings.input_size, pooling=settings.pooling)
        if device or not isinstance(encoder, Encoder):
            model.to(best_device(device))
        restainer = Translator.load(translator) if restains else None
        return cls(model, restainer.to(model.device) if restainer and restainer is not translator else restainer)

    @property
    def identity(self) -> tuple[str, str | None]:
        return self.encoder.fingerprint, self.translator.description.checksum if self.translator else None


@lru_cache(1)
def _networks_of_worker(description: FeatureDescription, settings: EmbedSettings, device: str | None) -> Networks:
    assert description.encoder_source
    restains = description.translator is not None
    networks = Networks.load(description.encoder_source, description.translator_source, restains, settings, device)
    if networks.identity != (description.fingerprint, description.translator):
        raise InputError("Its worker has other weights for the encoder or the translator. Give all the same files.")
    return networks


@dataclass(frozen=True)
class Embedder:
    """A slide's file depends only on the slide, its name and this."""

    description: FeatureDescription
    """Without the tiles' size and spacing."""
    settings: EmbedSettings
    style: Tensor | None
    """That every slide is normalised to."""
    device: str | None
    networks: Networks | None
    """None in a worker that loads them itself."""
    reloadable: bool

    @classmethod
    def load(
        cls, encoder: Location | Encoder, translator: TranslatorSource, like: Location | None, settings: EmbedSettings,
        device: str | None,
    ) -> "Embedder":  # fmt: skip
        if like is not None and settings.copies:
            raise InputError("--like gives every slide one stain, and --copies gives it several. Choose one.")
        networks = Networks.load(encoder, translator, like is not None or settings.copies > 0, settings, device)
        about, restainer = networks.encoder.description, networks.translator
        style = style_like(restainer, Path(like), settings).cpu() if restainer and like is not None else None
        fingerprint, checksum = networks.identity
        description = FeatureDescription(
            networks.encoder.width, about.name, fingerprint, about.pooling, about.size,
            translator=checksum,
            normalised=None if style is None else f"{derive_seed(checksum, slide_digest(str(like))):016x}",
            encoder_source=_lasting(encoder),
            translator_source=_lasting(translator) if restainer else None,
            like=_lasting(like),
        )  # fmt: skip
        reloadable = not (isinstance(encoder, Encoder) or isinstance(translator, Translator))
        return cls(description, settings, style, device, networks, reloadable)

    @property
    def size(self) -> int:
        """The side of a whole slide's tiles."""
        return self.settings.size or cast(int, self.description.input_size)

    def for_workers(self) -> "Embedder":
        """Each worker loads the networks once where it can, rather than get them with every slide."""
        return replace(self, networks=None) if self.reloadable else self

    def embed(
        self, folder: Path | None, task: SlideSource | Patches, note: Callable[[str], None] | None = None
    ) -> tuple[float | None, bytes]:
        """Write a slide's file into `folder` or, for a cluster's worker, which needs no access to it, give its content.

        Returns:
            The spacing that the slide states, and that content.
        """
        with _ONE_LOAD_AT_A_TIME:
            networks = self.networks or _networks_of_worker(self.description, self.settings, self.device)
        sampled = networks.translator is not None
        content = io.BytesIO()
        with ExitStack() as stack:
            if isinstance(task, Patches):
                tiles = patch_tiles(task, self.settings, sampled)
            else:
                tiles = stack.enter_context(slide_tiles(task, self.size, self.settings, sampled))
            partial = folder and stack.enter_context(atomic(feature_file(folder, task.name)))
            sink = stack.enter_context(partial.open("w+b")) if partial else content
            stains = self._stains(task.name, tiles, networks.translator) if networks.translator else {}
            header = self._header(task.name, tiles, stains, networks)
            batches = self._features(tiles, stains, networks)
            write_features(sink, header, _noting(batches, task.name, note) if note else batches)
        return tiles.stated_mpp, content.getvalue()

    def _stains(self, name: str, tiles: Tiles, translator: Translator) -> dict[str, Tensor]:
        """The `styles` that a slide gets, and its own stain as the `source` of them all."""
        seeds = (derive_seed(self.settings.seed, name, copy) for copy in range(self.settings.copies))
        drawn = [translator.sample_styles(1, generator=torch.Generator().manual_seed(seed)) for seed in seeds]
        stains = {"styles": torch.cat(drawn) if self.style is None else self.style[None]}
        device = translator.domain_weights.device
        return stains if tiles.sample is None else stains | {"source": translator.source_of(tiles.sample.to(device))}

    def _header(self, name: str, tiles: Tiles, stains: dict[str, Tensor], networks: Networks) -> Header:
        learned = {"encoder": learned_by_encoder(networks.encoder)}
        if networks.translator:
            learned["translator"] = learned_by_translator(networks.translator)
        digests = tiles.arrays.get("digests", np.empty(0, np.uint64))
        return Header(
            name,
            replace(self.description, size=tiles.size, mpp=tiles.mpp),
            tiles.most,
            tiles.layout,
            {maker: record.among(digests) for maker, record in learned.items()},
            {**tiles.arrays, **{name: values.float().cpu().numpy() for name, values in stains.items()}},
            tiles.thumbnail,
        )

    def _features(self, tiles: Tiles, stains: dict[str, Tensor], networks: Networks) -> Batches:
        """Each tile is read once, for all its copies."""
        encoder, translator = networks.encoder, networks.translator
        for corners, images in tiles.batches:
            features = [encoder.fast_features(images)] if self.style is None else []
            if translator:
                images = images.to(translator.domain_weights.device)
                copies = (translator(images, style, source=stains.get("source")) for style in stains["styles"])
                features += map(encoder.fast_features, copies)
            values = torch.stack(features).cpu().numpy()
            if not np.isfinite(values).all():
                raise InputError("The encoder gives it features that are not finite. Check the encoder's weights.")
            yield corners, values


def _noting(batches: Batches, name: str, note: Callable[[str], None]) -> Batches:
    done = 0
    for corners, features in batches:
        note(f"{name}: {(done := done + len(corners)):,} tiles")
        yield corners, features


def feature_file(folder: Path, slide: str) -> Path:
    return folder / f"{slide}.h5"


def _lasting(source: object) -> str | None:
    """A name or an id as it is, and a path in the form that holds from any folder. An object has neither."""
    if not isinstance(source, str | os.PathLike):
        return None
    return os.path.abspath(source) if os.path.exists(source) else os.fspath(source)
