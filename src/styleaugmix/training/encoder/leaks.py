"""An encoder remembers what it learned from, so that no result calls that data unseen."""

from dataclasses import replace

import numpy as np

from ...data.seen import Seen
from ...data.table import Table
from ...models.encoders.encoder import Encoder
from ...models.learning import learned_by_translator
from ...translator.translator import Translator


def note_learning(encoder: Encoder, table: Table, translator: Translator | None = None) -> None:
    """Add rows to what an encoder has learned from. A translator that restained them passed on what it knows."""
    names = {role: set(known) for role, known in encoder.description.learned_from.items()}
    for learned in ({"domain": table.values("domain")}, translator.description.learned_from if translator else {}):
        for role, known in learned.items():
            names.setdefault(role, set()).update(known)
    learned_from = {role: tuple(sorted(known)) for role, known in names.items()}
    encoder.description = replace(encoder.description, learned_from=learned_from)
    seen = Seen.of(table)
    if translator:
        seen = replace(seen, digests=np.union1d(seen.digests, learned_by_translator(translator).seen.digests))
    encoder.seen = _joined(encoder.seen, seen) if encoder.seen else seen


def _joined(first: Seen, second: Seen) -> Seen:
    ids = {role: dict(by_hospital) for role, by_hospital in first.ids.items()}
    for role, by_hospital in second.ids.items():
        known = ids.setdefault(role, {})
        known |= {hospital: tuple(sorted({*known.get(hospital, ()), *own})) for hospital, own in by_hospital.items()}
    return Seen(np.union1d(first.digests, second.digests), ids, first.local_ids and second.local_ids)
