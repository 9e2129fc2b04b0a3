import io
import pickle

import numpy as np
import pytest

from benchmarks.rank_cmaes import SPACE
from devices.space import Parameter, Space
from optimizer.engine.cmaes import RankCMAES
from optimizer.engine.interface import TIE, Answers, Batch
from optimizer.engine.ranknet import RankNet
from optimizer.engine.ranknet_training import train_on_comparisons, train_on_preferred
from optimizer.engine.wearers import Wearers, starter_cohort

NAMES = ("peak_time", "peak_torque")


@pytest.fixture(scope="module")
def net():
    return train_on_preferred(SPACE, starter_cohort(), seed=0, pairs=1500)


def settings(count, seed=0):
    return SPACE.from_unit(np.random.default_rng(seed).random((count, 4)))


def test_it_predicts_fresh_pairs_about_as_well_as_it_says(net):
    fresh = starter_cohort().comparisons(SPACE, 2000, np.random.default_rng(1))
    scores = net(net.about.space, fresh.pairs)
    accuracy = np.mean(np.sign(scores[:, 0] - scores[:, 1]) == fresh.results)
    assert accuracy > 0.85
    assert net.about.accuracy == pytest.approx(accuracy, abs=0.05)
    assert net.about.synthetic
    assert [len(biases) for _, biases in net.layers] == [220, 220, 220, 1]


def test_it_reads_only_its_parameters_and_finds_them_by_name(net):
    x, backwards = settings(20), Space(parameters=SPACE.parameters[::-1])
    other = np.column_stack([settings(20, seed=1)[:, :2], x[:, 2:]])
    assert net(SPACE, x).tolist() == net(backwards, other[:, ::-1]).tolist()
    with pytest.raises(ValueError, match="peak_torque"):
        net(Space(parameters=SPACE.parameters[:3]), x[:, :3])


def test_it_steers_the_challenger_towards_what_the_cohort_liked(net):
    def peak_time(ranker):
        return np.mean([RankCMAES(SPACE, s, ranker).ask(Batch()).settings[1, 2] for s in range(30)])

    assert peak_time(net) > peak_time(None) + 4


def test_bytes_keep_scores_and_provenance(net):
    loaded = RankNet.from_bytes(net.to_bytes())
    assert loaded.about == net.about
    assert loaded(SPACE, settings(20)).tolist() == net(SPACE, settings(20)).tolist()


def test_other_files_are_refused(net):
    objects, data = io.BytesIO(), net.to_bytes()
    np.savez(objects, about=np.array([{}], object))
    cut_short = RankNet(net.layers[1:], net.about).to_bytes()
    garbled = data[:5000] + bytes(500) + data[5500:]
    for bad in [b"", data[:1000], garbled, pickle.dumps({}), objects.getvalue(), cut_short]:
        with pytest.raises(ValueError, match="not a RankNet"):
            RankNet.from_bytes(bad)


def test_training_on_comparisons_is_repeatable_and_reports_progress():
    pairs = settings(400).reshape(200, 2, 4)
    results = np.sign(pairs[:, 1, 0] - pairs[:, 0, 0])  # a shorter rise wins
    results[:20] = TIE
    answers, shares = Answers.of(pairs, results), []
    net = train_on_comparisons(SPACE, answers, 0, shares.append, names=["rise_time"])
    again = train_on_comparisons(SPACE, answers, 0, names=["rise_time"])
    fewer = train_on_comparisons(SPACE, answers[1:], 0, names=["rise_time"])
    assert net.about.accuracy > 0.95
    assert not net.about.synthetic
    assert (shares[0], shares[-1]) == (0, 1)
    assert net(SPACE, pairs).tolist() == again(SPACE, pairs).tolist()
    assert net.about.data_hash == again.about.data_hash != fewer.about.data_hash
    with pytest.raises(ValueError, match="at least 10"):
        train_on_comparisons(SPACE, answers[:9], 0)


def test_a_wearer_cares_most_about_what_they_repeat_most_closely():
    table = Wearers.from_table(NAMES, ["w"] * 8, [[45, 8], [45, 20]] * 4)
    made = table.comparisons(SPACE, 500, np.random.default_rng(0))
    gaps = np.abs(made.pairs - [45, 14])
    by_time, by_torque = np.mean(np.sign(gaps[:, 1] - gaps[:, 0]) == made.results[:, None], axis=0)
    assert by_time > 0.9 > by_torque > 0.45


def test_one_row_a_wearer_is_enough():
    line = Space(parameters=(Parameter(name="x", high=1),))
    made = Wearers.from_table(["x"], [7], [[0.0]]).comparisons(line, 50, np.random.default_rng(0))
    assert (made.results == np.sign(np.diff(made.pairs[..., 0]))[:, 0]).all()


@pytest.mark.parametrize(
    ("wearer", "rows"), [([], []), ([1], [[50]]), ([1], [[50, np.nan]]), ([1, 2], [[50, 10]])]
)
def test_a_bad_table_is_refused(wearer, rows):
    with pytest.raises(ValueError, match=r"no wearers|Every row"):
        Wearers.from_table(NAMES, wearer, rows)
