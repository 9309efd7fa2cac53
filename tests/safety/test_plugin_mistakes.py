"""A mistake in a plugin is an error that names it, and an edit to one always takes effect."""

import os
import subprocess
import sys

import numpy as np
import pytest
from games import arrays

import marketmix as mm
from marketmix import kernels
from marketmix.kernels import BoundLoss, Potential, Round, RuleState, Vector, kernel


class State(RuleState):
    weight: Vector
    rate: float
    loss: BoundLoss

    @kernel
    def predict(self, round: Round) -> None:
        for row in range(len(round.experts)):
            round.weights[row] = self.rate * self.weight[round.experts[row]]
        round.blend()

    @kernel
    def update(self, round: Round) -> None:
        self.weight[0] += kernels.loss_of(self.loss, round.prediction, round.outcome)


def assigned(state, **fields):
    for name, value in fields.items():
        setattr(state, name, value)
    return state


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda loss: State(weights=np.ones(2), loss=loss), ValueError, "Did you mean 'weight'"),
        (lambda loss: State(loss=loss), ValueError, r"State\.weight is not set"),
        (lambda loss: State(weight=np.ones(2)), ValueError, r"State\.loss is not set"),
        (
            lambda loss: assigned(State(weight=np.ones(2), loss=loss), rates=2.0),
            ValueError,
            "'rates' set, but not its field 'rate'",
        ),
        (lambda loss: State(weight=np.ones(1), loss=loss), IndexError, "out of bounds"),
        (lambda loss: State(weight=[1, 1], loss=loss), TypeError, r"State\.weight needs"),
        (lambda loss: delattr(State(weight=np.ones(2)), "weight"), AttributeError, "must stay"),
        (lambda loss: None, TypeError, "needs a RuleState"),
    ],
)
def test_a_wrong_struct_is_an_error(make, error, message):
    class Wrong(mm.Rule):
        def bind(self, game):
            return make(game.loss.bind(game.space))

    with pytest.raises(error, match=message):
        mm.replay(mm.Forecasts([[1, 3]] * 2, [3, 3]), Wrong())
    with pytest.raises(error, match=message):
        mm.Learner(2, rule=Wrong()).predict([1, 3])


def test_a_kernel_never_writes_to_a_read_only_array(tmp_path):
    np.save(tmp_path / "ones.npy", np.ones(2))
    mapped = np.load(tmp_path / "ones.npy", mmap_mode="r")

    class Mapped(mm.Rule):
        def bind(self, game):
            return State(weight=mapped, rate=1, loss=game.loss.bind(game.space))

    assert mm.replay(mm.Forecasts([[1, 3]] * 2, [3, 3]), Mapped()).weights[1, 0] == 2 / 3
    assert (kernels.normalise(mapped), mapped.tolist()) == (2, [1, 1])


@pytest.mark.parametrize("helper", [kernels.softmax, kernels.project])
def test_a_helper_refuses_to_write_past_the_end(helper):
    with pytest.raises(ValueError, match="as long as"):
        helper(np.ones(100_000), np.ones(1))


def plugin(base, **methods):
    return type("Wrong", (base,), methods)()


def square(self, weights):
    return (weights**2).sum(-1)


WRONG_LOSSES = {
    "numbers": [
        lambda self, p, y: np.mean((p - y) ** 2),
        lambda self, p, y: ((p - y) ** 2)[:, None],
    ],
    "probabilities": [lambda self, p: -np.log(p).mean(0), lambda self, p: (1 - p).sum(-1)],
}


@pytest.mark.parametrize("rule", ["average", "mlpol", "auto", "ewa(0.1, gradient=false)"])
@pytest.mark.parametrize("kind", WRONG_LOSSES)
def test_a_loss_of_the_wrong_shape_is_refused_at_first_use(kind, rule):
    for value in WRONG_LOSSES[kind]:
        loss = plugin(mm.PointLoss if kind == "numbers" else mm.ProbabilityLoss, value=value)
        with pytest.raises(mm.MarketmixError, match="value returned shape"):
            mm.replay(mm.Forecasts(*arrays(kind)), rule, loss).losses  # noqa: B018


@pytest.mark.parametrize(
    "methods",
    [
        {"value": lambda self, weights: (weights**2).sum()},
        {"value": lambda self, weights: (weights**2).sum(0)},
        {"value": lambda self, weights: weights**2, "conjugate": lambda self, dual: dual.max(-1)},
        {"term": square},
        {"value": square, "gradient": square},
        {"value": square, "conjugate": lambda self, dual: dual.max()},
        {"value": square, "corners": lambda self, size: 1.0},
        {"value": square, "bind": lambda self, size: Potential(1)},
    ],
)
def test_an_entropy_of_the_wrong_shape_is_refused_at_first_use(methods):
    entropy = plugin(mm.Entropy, **methods)
    with pytest.raises(mm.MarketmixError, match=r"shape|that size"):
        mm.Market(3, entropy)
    with pytest.raises(mm.MarketmixError, match=r"shape|that size"):
        mm.Learner(3, 2, rule=mm.rules.GAA(entropy, eta=1)).predict([[0.5, 0.5]] * 3)


def test_a_maker_of_the_wrong_shape_is_refused_at_first_use():
    maker = plugin(mm.CostFunction, evaluate=lambda self, shares: (shares.max(), 0.5))
    with pytest.raises(mm.MarketmixError, match="evaluate returned shape"):
        mm.Market(3, maker)


SETTINGS = """
import enum, numba, numpy as np
from numba.extending import register_jitable
from marketmix.kernels import kernel
RATE = {0}
TABLE = np.array([RATE])
class Choice(enum.IntEnum):
    BEST = int(RATE)
@kernel
def inner() -> float:
    return RATE
@numba.njit
def jitted():
    return RATE
@register_jitable
def plain():
    return RATE
"""
ROUTES = [
    "settings.RATE",
    "TABLE[0]",
    "PAIR[1][0]",
    "alias.RATE",
    "settings.inner()",
    "(lambda: RATE)()",
    "rate",
]
OPAQUE_ROUTES = ["settings.jitted()", "settings.plain()", "settings.Choice.BEST.value"]
PLUGIN = """
import settings
from settings import RATE, TABLE
from marketmix.kernels import kernel
PAIR = (0, (RATE,))
def make(rate):
    kernels = []
{}
    return kernels
"""
DEFINITION = """
    @kernel
    def route{}() -> float:
        {}
        return float({})
    kernels.append(route{})
"""


@pytest.fixture
def run(tmp_path):
    """Runs the plugin's kernels in a new process: their results, and how many were compiled."""
    routes = [*ROUTES, *OPAQUE_ROUTES]
    bodies = [
        DEFINITION.format(at, "alias = settings" if "alias" in route else "", route, at)
        for at, route in enumerate(routes)
    ]
    (tmp_path / "plugin.py").write_text(PLUGIN.format("".join(bodies)))
    script = (
        "import logging, plugin; logging.basicConfig(level='INFO');"
        "print(*(each() for each in plugin.make(plugin.RATE)))"
    )

    def run(rate):
        (tmp_path / "settings.py").write_text(SETTINGS.format(rate))
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", script]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.stdout.split() == [str(rate)] * len(routes), done.stdout + done.stderr
        return done.stderr.count("Compiling make")

    return run


def test_the_cache_is_used_until_anything_that_a_kernel_reaches_is_edited_or_damaged(run, tmp_path):
    everything = len(ROUTES) + len(OPAQUE_ROUTES)
    assert run(2.0) == everything
    for file in (files := sorted((tmp_path / "cache").rglob("*.nbc")))[:2]:
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content)
    files[2].write_bytes(b"")
    assert run(2.0) == len(OPAQUE_ROUTES) + 3
    assert run(3.0) == everything
