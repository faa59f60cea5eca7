"""One step of tuning: two views of a tile must be nearer to each other than to any other tile."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.transforms.v2.functional import gaussian_blur

from ...augment.views import Views
from ...core.images import to_unit
from ...core.seeds import derive_seed
from ...data.batches import fed_to
from ...models.encoders.encoder import Encoder
from ...runtime.hardware import Hardware
from ...runtime.loop import Trainer
from .settings import TuningSettings
from .tiles import Tiles

_TEMPERATURE = 0.5
_WARM_UP_SHARE = 0.1


class EncoderTrainer(Trainer):
    def __init__(
        self, encoder: Encoder, views: Views, tiles: Tiles, settings: TuningSettings, hardware: Hardware
    ) -> None:
        """`encoder` has its adapters. It stays in evaluation mode, so that nothing else about it changes."""
        super().__init__()
        # Every token learns, so that whichever pooling is used later is blind to stain.
        self.encoder, self.views = Encoder.load(encoder, pooling=encoder.poolings[-1]), views
        self._tiles, self._settings, self._hardware = tiles, settings, hardware
        self._stream: Iterator[Tensor] | None = None
        self.to(hardware.device)
        self._adapters = {name: weight for name, weight in self.named_parameters() if weight.requires_grad}
        self.optimisers = {
            "adapters": torch.optim.Adam(self._adapters.values(), settings.learning_rate, (0.9, 0.98), fused=True)
        }

    def saved_state(self) -> dict[str, Tensor]:
        return {name: weight.detach() for name, weight in self._adapters.items()}

    def step(self, step: int) -> Tensor:
        settings, hardware, optimiser = self._settings, self._hardware, self.optimisers["adapters"]
        self._stream = self._stream or fed_to(hardware.device, self._own_tiles, range(step, settings.steps))
        views = refocused(torch.cat(self.views(next(self._stream))))
        with hardware.autocast():
            features = self.encoder.features(views)
        loss = contrastive_loss(features)
        loss.backward()
        hardware.average_gradients(self._adapters.values())
        torch.nn.utils.clip_grad_norm_(self._adapters.values(), 1.0)
        rising, falling = (step + 1) / _WARM_UP_SHARE, (settings.steps - step) / (1 - _WARM_UP_SHARE)
        optimiser.param_groups[0]["lr"] = settings.learning_rate * min(rising, falling) / settings.steps
        optimiser.step()
        optimiser.zero_grad()
        return loss

    def _own_tiles(self, step: int) -> Tensor:
        count = len(self._hardware.own_rows(self._settings.batch_size))
        return self._tiles.draw(count, derive_seed(self._settings.seed, self._hardware.rank, step))


def contrastive_loss(features: Tensor) -> Tensor:
    """InfoNCE (van den Oord et al. 2018), where all the first views come before all the second.

    The features are centred, since an encoder's features of tissue all share one large direction.
    """
    unit = F.normalize(features - features.mean(0), dim=1)
    similarities = (unit @ unit.T / _TEMPERATURE).fill_diagonal_(-torch.inf)
    return F.cross_entropy(similarities, torch.arange(len(unit), device=unit.device).roll(len(unit) // 2))


def refocused(images: Tensor) -> Tensor:
    """Blur or sharpen each NCHW image at random, as scanners differ in this as much as in colour."""
    pixels = to_unit(images)
    amounts = 2 * torch.rand(len(pixels), 1, 1, 1, device=pixels.device) - 1
    return pixels.lerp(gaussian_blur(pixels, [5, 5], [1.0, 1.0]), amounts).clamp(0, 1)
