import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import styleaugmix as sam

P, Q = [0.8, 0.2], [0.4, 0.6]
JS = (0.8 * math.log(0.8 / 0.6) + 0.2 * math.log(0.2 / 0.4) + 0.4 * math.log(0.4 / 0.6) + 0.6 * math.log(0.6 / 0.4)) / 2
CE = [-(math.log(0.8) + math.log(0.4)) / 2, -(math.log(0.2) + math.log(0.6)) / 2]


def test_the_loss_is_mean_cross_entropy_plus_jensen_shannon():
    loss = sam.consistency_loss(torch.tensor([P]).log(), torch.tensor([Q]).log(), torch.tensor([0]), weight=12)
    assert loss.item() == pytest.approx(CE[0] + 12 * JS, rel=1e-5)


def test_per_pixel_loss_with_class_weights_and_an_ignored_index():
    first, second = (torch.tensor([x, x, y]).log().T.reshape(1, 2, 1, 3) for x, y in ((P, [1e-6, 1]), (Q, [1, 1e-6])))
    loss = sam.consistency_loss(
        first, second, torch.tensor([[[0, 1, 255]]]), 2, class_weights=torch.tensor([1.0, 3.0]), ignore_index=255
    )
    assert loss.item() == pytest.approx((CE[0] + 3 * CE[1]) / 4 + 2 * JS, rel=1e-5)


def test_the_loss_stays_finite_at_the_extremes():
    logits = torch.tensor([[6e4, -6e4]], dtype=torch.float16, requires_grad=True)
    losses = [
        sam.consistency_loss(logits, -logits, torch.tensor([label]), weight)
        for label, weight in ((0, 0), (0, 1000), (-100, 1))
    ]
    sum(losses).backward()
    assert (losses[1] - losses[0]).item() == pytest.approx(1000 * math.log(2), rel=1e-3)
    assert losses[2] == 0 and logits.grad.isfinite().all()


def test_the_divergence_stands_alone_for_one_logit_for_many_and_for_many_labels():
    first, second = torch.tensor([P]).log(), torch.tensor([Q]).log()
    odds = [logits[:, 1] - logits[:, 0] for logits in (first, second)]
    with_a_like_label = [torch.stack([each, torch.ones(1)], 1) for each in odds]
    masked = [F.pad(logits, (0, 1), value=-torch.inf) for logits in (first, second)]
    assert sam.jensen_shannon(first, second).item() == pytest.approx(JS, rel=1e-4)
    assert sam.jensen_shannon(*masked).item() == pytest.approx(JS, rel=1e-4)
    assert sam.jensen_shannon(*odds).item() == pytest.approx(JS, rel=1e-4)
    assert sam.jensen_shannon(*with_a_like_label, multi_label=True).item() == pytest.approx(JS / 2, rel=1e-4)


@given(st.sampled_from([(), (3, 2)]), st.sampled_from([torch.long, torch.float32, torch.bool]), st.booleans())
def test_one_logit_equals_two_classes(pixels, dtype, with_channel):
    first, second = torch.randn(2, 5, 1, *pixels)
    labels, weights = torch.randint(2, (5, *pixels)), torch.tensor([1.0, 3.0])
    two = [torch.cat([0 * logits, logits], 1) for logits in (first, second)]
    expected = sum(F.cross_entropy(logits, labels, weights) for logits in two) / 2 + 4 * sam.jensen_shannon(*two)
    given_as = (labels[:, None] if with_channel else labels).to(dtype)
    for views in ((first, second), two):
        assert torch.allclose(sam.consistency_loss(*views, given_as, class_weights=weights), expected, atol=1e-5)


def test_many_labels_each_get_a_sigmoid_unless_they_are_shares():
    first, second = torch.randn(2, 6, 3)
    labels = (torch.rand(6, 3) > 0.5).float()
    fit = sum(F.binary_cross_entropy_with_logits(logits, labels) for logits in (first, second)) / 2
    expected = fit + 2 * sam.jensen_shannon(first, second, multi_label=True)
    assert torch.allclose(sam.consistency_loss(first, second, labels, 2), expected)
    shares = torch.rand(6, 3).softmax(1)
    assert torch.allclose(sam.consistency_loss(first, first, shares, multi_label=False), F.cross_entropy(first, shares))


@pytest.mark.parametrize(
    ("logits", "labels", "cause"),
    [
        ((4, 3), torch.zeros(4, 2), "NxC"),
        ((4, 3), torch.zeros(5), "NxC"),
        ((4, 3), torch.full((4,), 3), "from 0 to 2"),
        ((4, 3), torch.full((4,), 0.5), "whole numbers"),
        ((4, 1, 2, 2), torch.full((4, 1, 2, 2), 255), "in 0 to 1.*ignore_index"),
    ],
)
def test_labels_that_do_not_fit_are_refused(logits, labels, cause):
    with pytest.raises(sam.InputError, match=cause):
        sam.consistency_loss(torch.zeros(logits), torch.zeros(logits), labels)
