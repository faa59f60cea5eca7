"""How far stain alone changes what a model gives."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np
import torch

from ..augment.guest import TranslatorSource
from ..core.errors import InputError
from ..core.files import Location
from ..core.settings import lists_settings, make_settings
from ..data.batches import Batches, usual_size
from ..data.columns import Columns
from ..data.sources.reading import Data, input_paths, read_table
from ..data.spacing import at_spacing
from ..data.table import Table
from ..models.styles import Styles
from ..runtime.folder import claim
from ..runtime.hardware import best_device
from ..runtime.progress import console, progress
from .audits.classifier import ClassifierExaminer
from .audits.encoder import EncoderExaminer
from .audits.examiner import Examiner
from .audits.report import write_report, write_tables
from .audits.results import AnyAudit
from .audits.segmentation import SegmentationExaminer
from .audits.subjects import Model, Subject, subject_of
from .settings import AuditOptions, AuditSettings, Kind

_ENCODER_STYLES = 8  # an encoder costs far more to run than a small classifier
_PIXELS_FOR_LOOKS = 500_000


@lists_settings(AuditSettings)
def audit(
    model: Model,
    data: Data,
    out: Location,
    *,
    translator: TranslatorSource = None,
    classes: Sequence[str] | None = None,
    columns: Columns | None = None,
    device: str | torch.device | None = None,
    **options: Unpack[AuditOptions],
) -> AnyAudit:
    """Restain images in many styles, measure how far that alone moves a model, and write a report.

    Example:
        result = audit("run", "patches.csv", "audit")
        print(result.verdict, result.styles[0].look)

    Args:
        model: A run folder, an ONNX file, an `Encoder` or what `Encoder.load` takes, or a callable from float NCHW
            images in 0 to 1 to scores: N x classes for a classifier, or N x classes x H x W for segmentation.
        data: The images. Labels add a classifier's recall and, with hospitals, an encoder's robustness index.
        out: The folder for report.html, styles.csv and images.csv.
        translator: The translator whose styles are tried. Default: the shipped one.
        classes: The names of the model's outputs, in order.
        columns: The names of columns that have no usual name. Default for a run: those that it trained with.
        device: Where to restain, and to run a model that is given by name. Default: a CUDA GPU, or the CPU.
        **options: The fields of `AuditSettings`.

    Returns:
        An `Audit` for a classifier, an `EncoderAudit` for an encoder, or a `SegmentationAudit`.
    """
    out, settings, where = Path(out), make_settings(AuditSettings, options), best_device(device)
    subject = subject_of(model, settings.size, device)
    table = _drawn(read_table(data, columns, known=subject.known), settings)
    batches = _as_the_model_takes(table, subject, settings)
    kind = _kind(subject, settings, batches)
    if kind == "encoder" and options.get("styles") is None:
        settings = replace(settings, styles=_ENCODER_STYLES)
    styles = Styles(translator, settings.styles, settings.seed).to(where)
    examiner = _examiner(subject, kind, batches, classes or subject.classes, settings)

    job = vars(settings) | {
        "model": subject.checksum,
        "data": table.fingerprint(),
        "translator": styles.translator.description.checksum,
    }
    with claim(out, "audit", job, defaults=AuditSettings, inputs=input_paths(data)):
        with progress("Auditing", len(table)) as update:
            done = 0
            for images in batches.in_order(where):
                examiner.observe([subject.outputs(copy, kind) for copy in styles.copies(images)])
                update(done := done + len(images))
        some_rows = table.spread(max(4, _PIXELS_FOR_LOOKS // images[0, 0].numel()))
        findings = examiner.findings(styles.looks(batches[some_rows].to(where)))
        write_tables(out, findings, batches)
        write_report(out, findings, examiner, batches, styles, where)
    return findings.result


def _drawn(table: Table, settings: AuditSettings) -> Table:
    """A random sample of the rows, in their own order."""
    return table[np.sort(np.random.default_rng(settings.seed).permutation(len(table))[: settings.images])].surveyed()


def _as_the_model_takes(table: Table, subject: Subject, settings: AuditSettings) -> Batches:
    size = (settings.size, settings.size) if settings.size else subject.size or usual_size(table)
    if subject.mpp and subject.size:
        table, notes = at_spacing(table, subject.size, subject.mpp, settings.source_mpp)
        for note in notes:
            console.print(note)
    return Batches(table, size)


def _kind(subject: Subject, settings: AuditSettings, batches: Batches) -> Kind:
    if subject.kind and settings.kind not in (None, subject.kind):
        raise InputError(f"The model is of the kind {subject.kind}, not {settings.kind}. Leave out --kind.")
    return settings.kind or subject.kind_given(batches[[0]])


def _examiner(
    subject: Subject, kind: Kind, batches: Batches, classes: Sequence[str] | None, settings: AuditSettings
) -> Examiner:
    outputs = subject.outputs(batches[[0]], kind).shape[1]
    if kind == "segmentation":
        return SegmentationExaminer(partial(subject.outputs, kind=kind), classes, outputs)
    batches.table.check_settled("label")
    if kind == "encoder":
        batches.table.check_settled("domain", "slide")
        return EncoderExaminer(batches.table, settings.neighbours)
    return ClassifierExaminer(batches.table, classes, outputs)
