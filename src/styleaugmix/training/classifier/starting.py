"""A classifier as its training begins."""

import torch

from ...core.errors import InputError
from ...core.exhaustion import is_out_of_memory
from ...core.seeds import derive_seed
from ...data.table import Table
from ...models.batches import batches_for
from ...models.classifier import Classifier
from ...models.encoders.encoder import Encoder
from ...models.encoders.lora import add_lora
from ...models.heads import LinearHead
from ...models.normalising import Normalising
from ...models.run_description import RunDescription
from ...models.settings import ClassifierSettings
from ..methods import Method

_SAMPLED_PIXELS, _SAMPLED_IMAGES = 128 * 224**2, 128
# Encoders learned from objects of many patches, so small images are enlarged, but not to the costly full size.
_ENLARGEMENT, _SMALLEST_INPUT_PX = 1.3, 84


def load_encoder(settings: ClassifierSettings) -> Encoder:
    """At the size that it will train at. One that was tuned here keeps its own size and pooling."""
    encoder = Encoder.load(settings.backbone)
    if encoder.description.learned_from:
        return Encoder.load(encoder, size=settings.input_size)
    enlarged = max(_SMALLEST_INPUT_PX, round(_ENLARGEMENT * max(settings.seen_size)))
    size = settings.input_size or min(encoder.description.size, encoder.nearest_size(enlarged))
    return Encoder.load(encoder, size=size, pooling=encoder.poolings[-1])


def normalising_of(method: Method, settings: ClassifierSettings, train: Table) -> Normalising | None:
    return method.normalising and Normalising.fitted(method.normalising, settings.strength, _sample(train, settings))


def untrained(description: RunDescription, encoder: Encoder | None, train: Table, device: torch.device) -> Classifier:
    settings = description.settings
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(derive_seed(settings.seed, "start"))
        model = Classifier(description, settings.pretrained, encoder).eval()
        if encoder and isinstance(model.network, LinearHead):
            sample = description.as_scanned(_sample(train, settings))
            model.network.standardise_like(encoder.to(device).fast_features(sample))
            encoder.cpu().requires_grad_(settings.adapt == "all")
            if settings.adapt == "lora":
                add_lora(encoder.network)
    try:
        with torch.no_grad():
            model.logits(torch.zeros(1, 3, *settings.seen_size))
    except (RuntimeError, AssertionError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(f"{settings.backbone} cannot take images of this size ({error}). Try --size 224.") from error
    return model.train()


def _sample(train: Table, settings: ClassifierSettings) -> torch.Tensor:
    count = min(_SAMPLED_IMAGES, max(8, _SAMPLED_PIXELS // (settings.size[0] * settings.size[1])))
    return batches_for(settings, train)[train.spread(count)]
