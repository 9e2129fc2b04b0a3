import numpy as np
import pytest
from scipy.spatial.distance import cdist

from benchmarks.probit import GRID, liking, random_answers
from benchmarks.stock_gp import StockGP
from devices.space import Parameter, Space
from optimizer.engine.interface import A_WON, B_WON, TIE, Answers
from optimizer.engine.laplace import Duels, Laplace
from optimizer.engine.probit import fit

MIXED = Space(
    parameters=(
        Parameter(name="frequency", low=1, high=1000, log=True),
        Parameter(name="electrodes", choices=("left", "middle", "right")),
        Parameter(name="amplitude", low=2, high=2),
    )
)
X, Y, Z = [20.0, 250.0], [60.0, 400.0], [100.0, 300.0]


def box(dimensions):
    return Space(parameters=tuple(Parameter(name=f"x{i}", high=1) for i in range(dimensions)))


@pytest.mark.parametrize("space", [GRID, MIXED, box(1), box(8)], ids=["grid", "mixed", "1", "8"])
def test_agrees_with_stock_at_the_same_hyperparameters(space):
    rng = np.random.default_rng(0)
    answers = random_answers(space, 80, 15, rng, height=2)
    ours = fit(space, answers)
    stock = StockGP(space, answers, like=ours)
    probes = np.vstack([answers.settings, space.candidates(25, rng)])
    np.testing.assert_allclose(ours.predict(probes), stock.predict(probes), atol=1e-3)
    pairs = probes.reshape(20, 2, -1)
    np.testing.assert_allclose(ours.a_wins(pairs), stock.a_wins(pairs), atol=1e-4)


def test_finds_the_hyperparameters_that_stock_finds():
    answers = random_answers(GRID, 300, 40, np.random.default_rng(1))
    ours, stock = fit(GRID, answers).kernel, StockGP(GRID, answers).gp.covar_module
    assert ours.outputscale.item() == pytest.approx(stock.outputscale.item(), rel=0.1)
    lengths = [kernel.base_kernel.lengthscale.detach().numpy() for kernel in (ours, stock)]
    np.testing.assert_allclose(*lengths, rtol=0.05)


def test_the_gradient_of_the_evidence_matches_its_differences():
    rng = np.random.default_rng(0)
    points, winners = rng.random((12, 2)), rng.integers(12, size=40)
    duels = Duels(winners, (winners + rng.integers(1, 12, 40)) % 12, rng.choice([0.5, 1], 40), 12)
    kernel, change = (4 * np.exp(-(cdist(points, points) ** 2) / width) for width in (0.1, 0.5))
    above, below = (Laplace(kernel + h * change, duels).log_evidence for h in (1e-3, -1e-3))
    slope = (Laplace(kernel, duels).evidence_gradient() * change).sum()
    assert slope == pytest.approx((above - below) / 2e-3, rel=1e-3)


def test_the_mode_does_not_depend_on_the_start():
    duels = Duels(np.array([0, 1, 2]), np.array([1, 2, 1]), np.array([500, 3, 1.0]), 3)
    modes = [Laplace(100 * np.eye(3), duels, np.array([s, -s, s])).mode for s in (0.0, -40, 40)]
    np.testing.assert_allclose(modes[1:], [modes[0]] * 2, atol=1e-4)


def test_recovers_a_peak():
    rng = np.random.default_rng(0)
    everything = GRID.candidates(1500, rng)
    mean, _ = fit(GRID, random_answers(GRID, 400, 60, rng)).predict(everything)
    assert np.corrcoef(mean, liking(GRID, everything))[0, 1] > 0.9


@pytest.mark.parametrize(
    "answers",
    [
        Answers.none(2),
        Answers.of([], []),
        Answers.of([[X, X]], [A_WON]),
        Answers.of([[X, Y]] * 3, [TIE] * 3),
        Answers.of([[X, Y]] * 40, [A_WON, B_WON] * 20),
        Answers.of([[X, Y], [Y, Z], [Z, X]], [A_WON] * 3),
    ],
    ids=["none", "empty", "itself", "ties", "contradictions", "circle"],
)
def test_answers_that_favour_nothing_give_a_flat_map(answers):
    model = fit(GRID, answers)
    mean, sd = model.predict(np.array([X, Y, Z]))
    np.testing.assert_allclose(mean, 0, atol=1e-6)
    assert (sd > 0).all()
    np.testing.assert_allclose(model.a_wins(np.array([[X, Y], [Z, Z]])), 0.5, atol=1e-6)


def test_repeats_add_confidence_and_ties_take_it_away():
    def chance(results):
        answers = Answers.of([[X, Y]] * len(results), results)
        return fit(GRID, answers).a_wins(np.array([[X, Y]]))[0]

    assert 0.5 < chance([A_WON]) < chance([A_WON] * 5) < chance([A_WON] * 500) < 1
    assert 0.5 < chance([A_WON] * 5 + [TIE] * 5) < chance([A_WON] * 5)
    assert chance([B_WON] * 5) == pytest.approx(1 - chance([A_WON] * 5))


def test_choices_have_no_order():
    left, middle, right = ([30.0, choice, 2.0] for choice in range(3))
    model = fit(MIXED, Answers.of([[left, right]] * 10, [A_WON] * 10))
    swapped = fit(MIXED, Answers.of([[left, middle]] * 10, [A_WON] * 10))
    np.testing.assert_allclose(
        model.predict(np.array([left, middle, right])),
        swapped.predict(np.array([left, right, middle])),
        atol=1e-6,
    )


def test_a_missing_value_is_refused():
    with pytest.raises(ValueError, match="not a number"):
        fit(GRID, Answers.of([[X, [np.nan, 300]]], [A_WON]))
