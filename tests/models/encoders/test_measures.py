import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import styleaugmix as sam
from styleaugmix.models.encoders import measures
from styleaugmix.models.encoders.measures import Twins, effective_rank, robustness


def table_of(**columns):
    rows = list(next(iter(columns.values())))
    return sam.Table.of(rows, {role: pa.chunked_array([list(map(str, cells))]) for role, cells in columns.items()})


@pytest.mark.parametrize(("neighbours", "hospital_weight"), [(1, 0.5), (11, 0.3), (11, 1.5), (30, 1)])
def test_the_robustness_index_is_that_of_croma(neighbours, hospital_weight, monkeypatch):
    croma, pandas = pytest.importorskip("croma"), pytest.importorskip("pandas")
    monkeypatch.setattr(measures, "_SIMILARITIES_AT_ONCE", 5000)
    rng = np.random.default_rng(0)
    slides = rng.integers(18, size=240)
    labels, hospitals = rng.integers(2, size=240), slides % 3
    centres = [rng.normal(size=(18, 16)) for _ in range(3)]
    features = rng.normal(size=(240, 16)) + 0.5 * centres[0][labels] + hospital_weight * centres[1][hospitals]
    features += centres[2][slides] / 2
    columns = {"sample_id": range(240), "label": labels, "centre": hospitals, "group_id": slides}
    manifest = pandas.DataFrame(columns | {"image_path": range(240)}).astype(str)
    expected = croma.RI.compute_curve(features, manifest, confounder_column="centre", k_values=[neighbours])
    index, _ = robustness(
        torch.from_numpy(features), table_of(label=labels, domain=hospitals, slide=slides), neighbours
    )
    assert index == pytest.approx(expected[neighbours])


def test_the_index_spans_hospital_to_class_and_knows_its_chance():
    labels, hospitals = torch.arange(60) % 2, torch.arange(60) % 3
    table, noise = table_of(label=labels.tolist(), domain=hospitals.tolist()), 0.01 * torch.randn(60, 3)
    # A tile has 20 others of its class elsewhere, and 10 of the other class at home.
    assert robustness(torch.eye(3)[labels] + noise, table) == pytest.approx((1, 2 / 3))
    assert robustness(torch.eye(3)[hospitals] + noise, table)[0] == 0
    assert robustness(noise, table_of(label=labels.tolist())) is None


@given(st.integers(2, 12), st.floats(0.01, 2), st.integers(0, 99))
def test_twins_agree_with_a_plain_count(count, noise, seed):
    rng = np.random.default_rng(seed)
    scanned = rng.normal(size=(count, 5))
    both = np.concatenate([scanned, scanned + noise * rng.normal(size=(count, 5))])
    both /= np.linalg.norm(both, axis=1, keepdims=True)
    distances = 1 - both @ both.T
    nearest = (distances + 9 * np.eye(2 * count)).argmin(1)
    twins = Twins.of(3 * torch.from_numpy(both).view(2, count, 5).transpose(0, 1))
    assert twins.found.mean() == pytest.approx((nearest == np.roll(np.arange(2 * count), count)).mean())
    between_tiles = distances[:count, :count].sum() / (count * (count - 1))
    assert twins.shifts.mean() == pytest.approx(distances.diagonal(count).mean() / between_tiles)


def test_constant_features_do_not_pass_for_robust():
    twins = Twins.of(torch.ones(10, 3, 8))
    assert (twins.found.max(), twins.shifts.min(), effective_rank(torch.ones(10, 8))) == (0, 1, 1)
    assert effective_rank(torch.eye(8)) == pytest.approx(7)
