"""`tune_encoder`."""

import copy
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Unpack

import torch

from ...augment.guest import TranslatorSource
from ...core.errors import InputError, listing
from ...core.files import Location
from ...core.records import Format
from ...core.settings import lists_settings, make_settings
from ...data.columns import Columns, Known
from ...data.sources.reading import Data, input_paths, read_table
from ...data.splits import split_table
from ...models.encoders.encoder import Encoder
from ...models.encoders.lora import add_lora, merge_lora
from ...models.encoders.measures import FeatureMeasures
from ...models.encoders.names import RECIPES
from ...models.learning import learned_by_encoder, learned_by_translator
from ...runtime.hardware import Hardware
from ...runtime.history import tracker_class
from ...runtime.loop import CHECKPOINT_FILE, train
from ...translator.translator import Translator
from ..leaks import check_never_seen
from ..methods import METHODS, Method, method_named
from .leaks import note_learning
from .quality import check_not_collapsed, leave_out, measure
from .settings import TuningOptions, TuningSettings
from .tiles import Tiles
from .trainer import EncoderTrainer

TUNING_FILE = "tuning.json"


@dataclass(frozen=True)
class Tuning:
    """How an encoder was tuned, and what that did.

    Args:
        settings: Every setting, filled in.
        left_out: What the measures were taken on, in words.
        before: The audit's measures before tuning, at the same size and pooling.
        after: The same after it.
    """

    settings: TuningSettings
    left_out: str
    before: FeatureMeasures
    after: FeatureMeasures


TUNING_FORMAT = Format("tuning", Tuning)


@lists_settings(TuningSettings)
def tune_encoder(
    encoder: Location | Encoder,
    data: Data,
    out: Location,
    *,
    translator: TranslatorSource = None,
    columns: Columns | None = None,
    device: str | torch.device | None = None,
    log_with: str | None = None,
    **options: Unpack[TuningOptions],
) -> Tuning:
    """Make a pretrained encoder blind to stain, or resume doing so, and save it for `Encoder.load`.

    Example:
        tuning = tune_encoder("dinov2-small", "tiles", "tuned")
        print(tuning.before.feature_shift, tuning.after.feature_shift)
        encoder = Encoder.load("tuned")

    Args:
        encoder: An `Encoder`, which is left unchanged, or what `Encoder.load` takes.
        data: Images, in any form that `read_table` takes. They need no labels. Only training rows are used.
        out: The folder to write. timm or transformers can load it too.
        translator: A folder, a Hugging Face repo id or a `Translator`. Default: the shipped one.
        columns: The names of columns and folder levels that have no usual name.
        device: Where to train, such as `cpu` or `cuda:1`. Default: a CUDA GPU, or the CPU.
        log_with: `tensorboard` or `wandb`, to send the loss there too.
        **options: The fields of `TuningSettings`.

    Returns:
        The audit's measures before and after, on slides that tuning left out.

    Raises:
        JobError: If the encoder collapses or diverges. It is then not saved.
    """
    out, hardware, settings = Path(out), Hardware(device), make_settings(TuningSettings, options)
    method, restainer = _method(settings, hardware), Translator.load(translator)
    if log_with:
        tracker_class(log_with)
    parts = split_table(read_table(data, columns, "slide", Known(domains=[settings.holdout])), settings.holdout)
    model = _starting_point(encoder, settings)
    if settings.holdout:
        check_never_seen(learned_by_encoder(model), parts["test"], parts["train"], "encoder")
        if method.translator:
            check_never_seen(learned_by_translator(restainer), parts["test"], parts["train"])
    table, left_out, in_words = leave_out(parts["train"])
    strength = method.strength if settings.strength is None else settings.strength
    pooling = None if model.description.pooling == "pooled" else model.description.pooling
    settings = replace(settings, strength=strength, size=model.description.size, pooling=pooling)

    job = asdict(settings) | {
        "data": parts["train"].fingerprint(),
        "encoder": model.fingerprint,
        "translator": restainer.description.checksum,
    }
    with hardware.job(out, "tune-encoder", job, defaults=TuningSettings, inputs=input_paths(data)):
        if not (out / TUNING_FILE).exists():
            before = measure(model.to(hardware.device), left_out, restainer)
            hardware.seed(settings.seed, "start")
            add_lora(model.network, settings.rank)
            trainer = EncoderTrainer(
                model, method.views(strength, restainer), Tiles(table, model.description.size), settings, hardware
            )
            train(trainer, hardware, out, settings.steps, settings.seed, "Tuning the encoder", log_with)
            merge_lora(model.network)
            after = measure(model, left_out, restainer)
            check_not_collapsed(before, after)  # in every process, or the others would wait for ever
            if hardware.is_main:
                note_learning(model, table, restainer if method.translator else None)
                model.save(out)
                TUNING_FORMAT.write(out / TUNING_FILE, Tuning(settings, in_words, before, after))
        if hardware.is_main:
            (out / CHECKPOINT_FILE).unlink(missing_ok=True)
    return TUNING_FORMAT.read(out / TUNING_FILE)


def _method(settings: TuningSettings, hardware: Hardware) -> Method:
    """The method, once the settings are known to suit it and the hardware."""

    def only_changes_views(method: Method) -> bool:
        return not (method.normalising or method.across_domains or method.translator == "source")

    method = method_named(settings.method)
    if not only_changes_views(method):
        usable = (name for name, each in METHODS.items() if only_changes_views(each))
        raise InputError(f"An encoder cannot be tuned with {method.name}. Choose from {listing(usable)}.")
    if (settings.strength or 0) > method.strongest:
        raise InputError(f"The strength of {method.name} is at most {method.strongest:g}. Lower --strength.")
    if settings.batch_size < 2 * hardware.processes:
        raise InputError(f"Each of {hardware.processes} processes needs two tiles to tell apart. Raise --batch-size.")
    return method


def _starting_point(source: Location | Encoder, settings: TuningSettings) -> Encoder:
    encoder = copy.deepcopy(source).float().eval() if isinstance(source, Encoder) else Encoder.load(source)
    recipe = RECIPES.get(encoder.description.name)
    is_as_published = recipe and not encoder.description.learned_from and encoder.description.size == recipe.size
    size = settings.size or (recipe.tuning_size if recipe and is_as_published else None)
    return Encoder.load(encoder, size=size, pooling=settings.pooling)
