"""Training RankNet as in Lee et al. 2023. It imports torch, so only workers import it."""

import hashlib
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, linear

from devices.space import Array, Space
from optimizer.engine.interface import TIE, Answers
from optimizer.engine.ranknet import Provenance, RankNet, inputs, subset
from optimizer.engine.wearers import Wearers

Progress = Callable[[float], None]  # called with the share done, 0–1
Layers = list[tuple[torch.Tensor, torch.Tensor]]

# From the paper, which gives no learning rate: Adam's default is used.
HIDDEN = (220, 220, 220)
PENALTY = 1e-4  # for each of L1 and L2
BATCH, EPOCHS, PAIRS, HELD_OUT = 16, 10, 60_000, 0.2

FEWEST_PAIRS = 10
REPORT_EVERY = 1000  # steps

torch.set_num_threads(1)  # a batch of 16 gains nothing from more


def train_on_preferred(
    space: Space, wearers: Wearers, seed: int, progress: Progress | None = None, pairs: int = PAIRS
) -> RankNet:
    """From where earlier wearers ended up. The accuracy is on pairs made by the same recipe."""
    rng = np.random.default_rng(seed)
    answers = wearers.comparisons(space, pairs, rng)
    data_hash = _hash(wearers.names, wearers.preferred)
    return _train(
        subset(space, wearers.names), answers, rng, progress, data_hash, wearers.synthetic
    )


def train_on_comparisons(
    space: Space,
    answers: Answers,
    seed: int,
    progress: Progress | None = None,
    names: Sequence[str] | None = None,
    synthetic: bool = False,
) -> RankNet:
    """From pooled answers about settings of `space`, reading only `names` if they are given."""
    own = subset(space, names or space.names)
    pairs = answers.pairs.reshape(-1, 2, len(space.names))[..., [*map(space.index, own.names)]]
    if not np.isfinite(pairs).all():
        raise ValueError("A compared setting has a value that is not a number.")
    seen = Answers.of(pairs, answers.results)
    data_hash = _hash(own.names, [seen.pairs, seen.results])
    return _train(own, seen, np.random.default_rng(seed), progress, data_hash, synthetic)


def _train(
    space: Space,
    answers: Answers,
    rng: np.random.Generator,
    progress: Progress | None,
    data_hash: str,
    synthetic: bool,
) -> RankNet:
    answers = answers[(answers.pairs[:, 0] != answers.pairs[:, 1]).any(-1)]
    if len(answers) < FEWEST_PAIRS:
        raise ValueError(
            f"RankNet needs at least {FEWEST_PAIRS} comparisons of different settings."
        )
    held_out, training = np.split(rng.permutation(len(answers)), [round(HELD_OUT * len(answers))])
    x = torch.tensor(inputs(space, answers.pairs), dtype=torch.float32)
    a_wins = torch.tensor((answers.results + 1) / 2, dtype=torch.float32)  # a tie is a half
    layers = _new_layers(x.shape[-1], rng)
    _descend(layers, x[training], a_wins[training], rng, progress)

    held_out = held_out[answers.results[held_out] != TIE]
    with torch.no_grad():
        agreement = np.sign(_log_odds(layers, x[held_out]).numpy()) * answers.results[held_out]
    about = Provenance(
        space=space,
        data_hash=data_hash,
        accuracy=float(agreement.mean() + 1) / 2 if len(held_out) else None,
        pairs=len(answers),
        synthetic=synthetic,
    )
    return RankNet(tuple((w.detach().numpy(), b.detach().numpy()) for w, b in layers), about)


def _new_layers(width: int, rng: np.random.Generator) -> Layers:
    """Glorot's uniform start, drawn from `rng` so that torch's global generator plays no part."""
    layers = []
    for fan_in, fan_out in pairwise([width, *HIDDEN, 1]):
        weights = rng.uniform(-1, 1, (fan_out, fan_in)) * (6 / (fan_in + fan_out)) ** 0.5
        layer = torch.tensor(weights, dtype=torch.float32), torch.zeros(fan_out)
        layers.append((layer[0].requires_grad_(), layer[1].requires_grad_()))
    return layers


def _log_odds(layers: Layers, pairs: torch.Tensor) -> torch.Tensor:
    for layer in layers[:-1]:
        pairs = torch.tanh(linear(pairs, *layer))
    scores = linear(pairs, *layers[-1])
    return scores[:, 0, 0] - scores[:, 1, 0]


def _descend(
    layers: Layers,
    pairs: torch.Tensor,
    a_wins: torch.Tensor,
    rng: np.random.Generator,
    progress: Progress | None,
) -> None:
    """Minimise the pairwise cross-entropy plus PENALTY × (Σ|w| + Σw²) over the weights."""
    weights, biases = zip(*layers, strict=True)
    groups = [{"params": weights, "weight_decay": 2 * PENALTY}, {"params": biases}]
    adam = torch.optim.Adam(groups, fused=True)
    epochs = (torch.from_numpy(rng.permutation(len(pairs))) for _ in range(EPOCHS))
    batches = [rows for epoch in epochs for rows in epoch.split(BATCH)]
    for step, rows in enumerate(batches):
        if progress and step % REPORT_EVERY == 0:
            progress(step / len(batches))
        adam.zero_grad()
        binary_cross_entropy_with_logits(_log_odds(layers, pairs[rows]), a_wins[rows]).backward()
        for matrix in weights:
            matrix.grad.add_(matrix.detach().sign(), alpha=PENALTY)
        adam.step()
    if progress:
        progress(1.0)


def _hash(names: Sequence[str], arrays: Sequence[Array]) -> str:
    digest = hashlib.sha256(repr(list(names)).encode())
    for array in arrays:
        digest.update(repr(array.shape).encode() + array.astype("<f8").tobytes())
    return digest.hexdigest()
