import io

import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.colors import to_rgb
from PIL import Image
from scipy.special import ndtr

from devices.space import Parameter, Range, Space
from optimizer.contrast import against_average
from optimizer.engine import methods, probit
from optimizer.engine.interface import Answers
from optimizer.maps import OUTLINE, PROPOSED, preference_map

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # such as a collapsed layout

RATE = Parameter(name="rate", unit="Hz", low=2, high=200, step=2, log=True)
WIDTH = Parameter(name="width", unit="µs", low=100, high=600, step=10)
MODE = Parameter(name="mode", label="$x^$", choices=("$\\wrong$", "Жанна", "a long name " * 4))
FIXED = Parameter(name="current", low=3, high=3)
PLANE = Space(parameters=(RATE, WIDTH))


class Hill:
    """A model with a known peak, which remembers what it was asked."""

    noise = 0.5

    def __init__(self, space, peak=0.3, height=3.0):
        self.space, self.peak, self.height, self.asked = space, peak, height, []

    def predict(self, settings):
        self.asked.append(settings)
        distance = ((self.space.to_unit(settings) - self.peak) ** 2).sum(-1)
        return self.height * np.exp(-8 * distance), 0.2 + distance


def some_answers(space):
    pairs = space.from_unit(np.random.default_rng(0).random((20, 2, len(space.parameters))))
    return Answers.of(pairs, np.ones(20))


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), float) / 255


def where(png, colour):
    """The pixels of this colour between the colour bars and the legend, as shares of the image."""
    image = pixels(png)
    places = np.argwhere(np.abs(image - to_rgb(colour)).max(-1) < 0.04) / image.shape[:2]
    return places[(places[:, 0] > 0.17) & (places[:, 0] < 0.8)]


@pytest.mark.parametrize(
    "parameters",
    [
        (FIXED,),
        (RATE, FIXED),
        (MODE,),
        (MODE, RATE, WIDTH, FIXED),
        tuple(Parameter(name=f"p{i}", high=1) for i in range(7)),
    ],
    ids=["fixed", "curve", "choices", "slices", "many"],
)
def test_every_kind_of_space_is_drawn_through_the_best_setting(parameters):
    space = Space(parameters=parameters)
    model, answers = Hill(space), some_answers(space)
    best = space.from_unit(np.full(len(parameters), 0.3))
    assert pixels(preference_map(space, model, answers, best)).std() > 0.05
    slices = [s for s in model.asked if not np.array_equal(s, answers.settings)] or model.asked
    varied = [(settings != best).any(0) for settings in slices]
    assert max(map(sum, varied)) <= 2
    assert np.any(varied, 0).tolist() == [parameter.count > 1 for parameter in parameters]


def test_the_brightest_area_follows_the_peak():
    def brightest(peak):
        png = preference_map(PLANE, Hill(PLANE, np.array(peak)), Answers.none(2), None)
        return where(png, colormaps["viridis"](1.0)).mean(0)

    (low, left), (high, right) = brightest([0.2, 0.2]), brightest([0.8, 0.6])
    assert right - left > 0.2
    assert 0.15 < low - high < 0.35  # rows count from the top


def test_a_nearly_flat_preference_looks_flat():
    png = preference_map(PLANE, Hill(PLANE, height=0.01), Answers.none(2), None)
    assert not len(where(png, colormaps["viridis"](1.0)))


def test_a_first_plan_shows_proposals_and_limits_without_a_model():
    space = PLANE.limited(Range(name="rate", low=2, high=20))
    png = preference_map(space, None, Answers.none(2), None, np.array([[4, 300]]))
    assert 0.1 < where(png, PROPOSED["mfc"])[:, 1].mean() < 0.4
    ink = pixels(png)[100:250].mean((0, 2)) < 0.99  # for each column, above the proposal
    allowed, excluded = ink[200:500], ink[-400:-100]
    assert not allowed.any()
    assert excluded.all()


def test_a_region_is_outlined_at_its_border():
    def border(rate):
        png = preference_map(PLANE, None, Answers.none(2), None, region=lambda s: s[:, 0] < rate)
        return where(png, OUTLINE)[:, 1]

    near, far = border(10), border(100)
    assert np.ptp(near) < 0.02
    assert far.mean() - near.mean() > 0.3


def test_a_close_up_keeps_near_the_best_setting():
    model, best = Hill(PLANE), np.array([20.0, 300.0])
    preference_map(PLANE, model, Answers.none(2), best, close_up=True)
    gaps = np.abs(PLANE.to_unit(np.vstack(model.asked)) - PLANE.to_unit(best))
    assert 0.15 < gaps.max() < 0.25


@pytest.mark.parametrize("method", methods.MONTHLY)
def test_the_reference_itself_is_certain(method):
    model = methods.fit(method, PLANE, some_answers(PLANE), seed=0)
    settings = np.array([[20.0, 300.0], [100.0, 500.0]])
    gap, sd = against_average(model, settings, settings[:1])
    assert (gap[0], sd[0]) == pytest.approx((0, 0), abs=1e-3)
    assert sd[1] > 0.1


def test_uncertainty_is_that_of_a_difference():
    space = Space(parameters=(WIDTH,))
    pairs = np.tile([[[200.0], [250.0]]], (40, 1, 1))
    model = probit.fit(space, Answers.of(pairs, np.tile([1, 1, 1, -1], 10)))
    others, reference = np.array([[250.0], [600.0]]), np.array([[200.0]])
    gap, sd = against_average(model, others, reference)
    assert sd[0] < sd[1] / 2
    # The model's own chance of a win rests on the same mean and SD, plus both settings' noise.
    chances = model.a_wins(np.stack([others, reference.repeat(2, 0)], 1))
    assert ndtr(gap / np.sqrt(sd**2 + 2)) == pytest.approx(chances)
