"""Products, selection and sorting against their plain definitions."""

import numpy as np
import pytest
import torch

from distfair.compute.products import linear
from distfair.compute.selection import best_of_dense, best_of_product, best_of_sparse
from distfair.compute.sorting import descending
from distfair.compute.sparse import CSR


def assert_best(best, scores, wanted):
    for row, columns, values, count in zip(scores, *(part.numpy() for part in best), strict=True):
        chosen = np.sort([at for at in np.argsort(-row, kind="stable")[:wanted] if row[at] > -np.inf]).astype(int)
        assert count == len(chosen)
        np.testing.assert_array_equal(columns, np.pad(chosen, (0, wanted - count)))
        np.testing.assert_array_equal(values, np.pad(row[chosen], (0, wanted - count), constant_values=-np.inf))


def awkward_scores(rng, rows, width):
    """Rows with ties, both zeros, vast and tiny values, near ties, and in rising order."""
    makers = [
        lambda: rng.normal(size=width),
        lambda: rng.integers(-2, 3, width) * rng.choice([-1.0, 1.0], width),
        lambda: rng.normal(size=width) * 10.0 ** rng.integers(-44, 37, width),
        lambda: 1 + rng.integers(0, 300, width) * 2.0**-23,
        lambda: np.sort(rng.normal(size=width)),
        lambda: np.zeros(width),
    ]
    scores = np.stack([makers[row % len(makers)]() for row in range(rows)]).astype(np.float32)
    return np.where(rng.random((rows, width)) < rng.choice([0, 0, 0.3, 0.99, 1], (rows, 1)), -np.inf, scores)


@pytest.mark.parametrize(("width", "wanted"), [(1, 1), (5, 9), (40, 40), (41, 1), (700, 10), (3000, 100)])
def test_the_best_of_each_row(width, wanted):
    scores = awkward_scores(np.random.default_rng(width), 60, width)
    rows, columns = np.nonzero(scores > -np.inf)
    assert_best(best_of_dense(torch.from_numpy(scores), wanted), scores, wanted)
    assert_best(
        best_of_sparse(CSR.from_pairs(rows, columns, scores[rows, columns], scores.shape), wanted), scores, wanted
    )


@pytest.mark.parametrize(
    ("users", "items", "depth", "wanted"), [(1, 1, 1, 1), (7, 50, 3, 80), (300, 1001, 17, 10), (65, 3000, 1, 100)]
)
@pytest.mark.parametrize("ties", [False, True])
def test_the_best_of_a_product_are_those_of_the_whole_product(users, items, depth, wanted, ties):
    torch.manual_seed(users)
    vectors, factors, bias = (torch.randn(shape) for shape in [(users, depth), (items, depth), (items,)])
    vectors, factors, bias = (each.round() if ties else each for each in (vectors, factors, bias))
    present, hidden = torch.rand(users) < 0.9, torch.rand(users, items + 3) < torch.rand(users, 1)
    scores = (linear(vectors, factors) + bias).masked_fill(hidden[:, :items] | ~present[:, None], -torch.inf)
    vectors[~present] = torch.nan
    history = CSR.from_pairs(*hidden.nonzero().T.numpy(), None, hidden.shape)
    assert_best(best_of_product(vectors, factors, bias, history, wanted, present), scores.numpy(), wanted)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_score_that_is_no_number_is_told(value):
    factors = torch.linspace(1, 0, 500)[:, None]
    factors[400] = value
    found = best_of_product(torch.ones(2, 1), factors, torch.zeros(500), CSR.empty(2, 500), 3, torch.ones(2) > 0)
    assert found.sizes.tolist() == [-1, -1]
    assert best_of_dense(factors.T, 3).sizes.tolist() == [-1]


@pytest.mark.parametrize(("outputs", "depth"), [(1, 1), (70, 33), (301, 600)])
def test_a_product_has_the_same_bits_in_any_batch(outputs, depth):
    torch.manual_seed(0)
    inputs, weight = torch.randn(400, depth), torch.randn(outputs, depth)
    whole = linear(inputs, weight)
    torch.testing.assert_close(whole, (inputs.double() @ weight.double().T).float(), atol=1e-4, rtol=1e-5)
    for rows in (slice(0, 1), slice(3, 8), slice(11, 90), slice(1, 400)):
        assert torch.equal(linear(inputs[rows], weight), whole[rows])


@pytest.mark.parametrize("width", [1, 2, 100, 128, 129, 256, 257, 1000])
def test_sorting_is_stable(width):
    scores = awkward_scores(np.random.default_rng(width), 60, width)
    ranked, order, rank = (part.numpy() for part in descending(torch.from_numpy(scores)))
    np.testing.assert_array_equal(order, np.argsort(-scores, kind="stable"))
    np.testing.assert_array_equal(ranked, np.take_along_axis(scores, order, 1))
    np.testing.assert_array_equal(rank, order.argsort())
