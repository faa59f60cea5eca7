"""An encoder remembers what it learned from, so that no result calls that data unseen."""

from dataclasses import replace

import numpy as np

from ...core.errors import InputError
from ...data.seen import Seen
from ...data.table import Table
from ...data.values import name_key
from ...models.encoders.encoder import Encoder
from ...translator.translator import Translator

# Blank tiles recur in unrelated data.
_STRAY_IMAGES_SHARE = 0.01


def note_learning(encoder: Encoder, table: Table, translator: Translator | None = None) -> None:
    """Add rows to what an encoder has learned from. A translator that restained them passed on what it knows."""
    names = {role: set(known) for role, known in encoder.description.learned_from.items()}
    for learned in ({"domain": table.values("domain")}, translator.description.learned_from if translator else {}):
        for role, known in learned.items():
            names.setdefault(role, set()).update(known)
    learned_from = {role: tuple(sorted(known)) for role, known in names.items()}
    encoder.description = replace(encoder.description, learned_from=learned_from)
    encoder.seen = _joined(encoder.seen, Seen.of(table)) if encoder.seen else Seen.of(table)


def check_encoder_never_saw(encoder: Encoder, held_out: Table, train: Table) -> None:
    """A hospital that also has rows in `train` is not unseen, so only its slides, patients and images count."""

    def refusal(what: str) -> InputError:
        return InputError(
            f"The encoder, or the translator that it was tuned with, learned from {what}. Tune one without it "
            "(`tune-encoder --holdout`), or choose another encoder."
        )

    for role, known in encoder.description.learned_from.items():
        learned = set(map(name_key, known)) - set(map(name_key, train.values(role)))
        if leaked := [name for name in held_out.values(role) if name_key(name) in learned]:
            raise refusal(f"the held-out {role} {leaked[0]!r}")
    if encoder.seen:
        marks = encoder.seen.marks(held_out)
        if (marks != "").mean() > _STRAY_IMAGES_SHARE or np.isin(marks, ["slide", "patient"]).any():
            row = int((marks != "").argmax())
            raise refusal(f"the held-out {marks[row]} of {held_out.where(row)}")


def _joined(first: Seen, second: Seen) -> Seen:
    ids = {role: dict(by_hospital) for role, by_hospital in first.ids.items()}
    for role, by_hospital in second.ids.items():
        known = ids.setdefault(role, {})
        known |= {hospital: tuple(sorted({*known.get(hospital, ()), *own})) for hospital, own in by_hospital.items()}
    return Seen(np.union1d(first.digests, second.digests), ids, first.local_ids and second.local_ids)
