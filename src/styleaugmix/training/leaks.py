"""A translator must not have learned from the data that a result calls unseen."""

from ..core.errors import InputError
from ..data.table import Table
from ..data.values import name_key
from ..translator.description import Description

IDENTIFYING_ROLES = ("domain", "slide", "patient")


def check_never_seen(description: Description, held_out: Table, train: Table) -> None:
    """A hospital that also has rows in `train` is not unseen, so only its slides and patients count."""
    for role in IDENTIFYING_ROLES:
        learned = set(map(name_key, description.learned_from.get(role, ()))) - set(map(name_key, train.values(role)))
        if leaked := [name for name in held_out.values(role) if name_key(name) in learned]:
            raise InputError(
                f"The translator learned from the held-out {role} {leaked[0]!r}. Train one without it "
                "(`train-translator --holdout`), or choose another --translator."
            )
