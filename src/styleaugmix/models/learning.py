"""What the models that prepare images have learned from."""

from ..data.learned import Learned
from ..translator.translator import Translator
from .encoders.encoder import Encoder


def learned_by_translator(translator: Translator) -> Learned:
    return Learned(translator.description.learned_from, translator.description.learned_images)


def learned_by_encoder(encoder: Encoder) -> Learned:
    """As far as it was tuned here. What its makers trained it on is not known."""
    names, seen = encoder.description.learned_from, encoder.seen
    if seen is None:
        return Learned(names)
    ids = {role: dict(by_hospital) for role, by_hospital in seen.ids.items()}
    return Learned(names, ids=ids, local_ids=seen.local_ids).with_images(seen.digests)
