"""Plugins that a worker has never heard of give the same numbers there as at home."""

import json
import threading

import numpy as np
import pytest
from games import LOSSES, arrays, forecasts_of

import marketmix as mm
from marketmix._engine import backtest, parallel

PLUGIN_FILE = """
from __future__ import annotations
import attrs, marketmix as mm
import formulas.roots
from marketmix.kernels import Round, kernel
from states import Wins

@attrs.frozen
class Root(mm.Entropy):
    scale: float = 1.0
    def term(self, weights):
        return -self.scale * formulas.roots.root(weights)

@attrs.frozen
class Dabbler(mm.Trader):
    def order(self, turn):
        return turn.random.random(len(turn.outcomes))

class Counting(Wins):
    @kernel
    def predict(self, round: Round) -> None:
        for row in range(len(round.experts)):
            round.weights[row] = self.wins[round.experts[row]]
        round.blend()
    @kernel
    def update(self, round: Round) -> None:
        for row in range(len(round.experts)):
            self.wins[round.experts[row]] += round.forecasts[row, int(round.outcome)]

class Compiled(mm.Rule):
    def bind(self, game):
        return Counting(wins=game.prior.copy())
"""

NEIGHBOURS = {
    "formulas/roots.py": "def root(weights):\n    return weights**0.5",
    "states.py": """
from __future__ import annotations
from marketmix.kernels import RuleState, Vector

class Wins(RuleState):
    learnt = ("wins",)
    wins: Vector
""",
}

SCENARIO = """
makers = ["kaniadakis", "root(scale=2)"]
traders = ["dabbler", "kelly", "quoter", "arbitrageur"]
news = 1
shocks = 2
runs = 4
"""

# Run with -c, so that no worker can find `Leader` by importing the script again.
SCRIPT = """
import contextlib, io, json, os, sys
import joblib, numpy as np, marketmix as mm
from marketmix._cli import main
from marketmix._parallel import spread
from marketmix._plugins import REGISTRY

@mm.register
class Leader(mm.PythonRule):
    def start(self, game):
        return {"loss": np.zeros(game.experts)}
    def weigh(self, state, advice):
        return np.exp(-state["loss"][advice.experts])
    def update(self, state, feedback):
        state["loss"][feedback.experts] += feedback.losses

assert REGISTRY.load_file("mine/draft.py") == []
random = np.random.default_rng(0)
forecasts = mm.Forecasts(
    random.dirichlet(np.ones(3), (96, 4)), random.integers(3, size=96), series=np.arange(96) % 12
)
rules = ["gaa(kaniadakis)", "inverse_error", "gaa(root(scale=2))", "compiled", "leader"]

def play(n_jobs):
    runs = [mm.replay(forecasts, rule, keep_weights=True, n_jobs=n_jobs) for rule in rules]
    runs += mm.compare(forecasts, rules, "brier", n_jobs=n_jobs).runs
    words = ["simulate", "crowd.toml", "--plugin", "mine/draft.py", "--json", f"--jobs={n_jobs}"]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        main(words, standalone_mode=False)
    played = [[repr(run.rule), run.predictions.tolist(), run.weights.tolist()] for run in runs]
    return [*played, *json.loads(printed.getvalue())["results"]]

with contextlib.ExitStack() as stack:
    if sys.argv[1] == "dask":
        from dask.distributed import Client, LocalCluster
        cluster = LocalCluster(
            host="127.0.0.1", n_workers=2, threads_per_worker=1, processes=True,
            dashboard_address=None, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        )
        stack.enter_context(Client(stack.enter_context(cluster)))
        stack.enter_context(joblib.parallel_config(backend="dask"))
    apart, workers = play(2), list(spread(os.getpid, [()] * 4, 2))
print(json.dumps({"apart": apart, "alone": play(1), "stayed_home": os.getpid() in workers}))
"""


@pytest.mark.parametrize("backend", ["default", "dask"])
def test_results_do_not_depend_on_the_workers(python, tmp_path, backend):
    (tmp_path / "mine/formulas").mkdir(parents=True)
    for name, text in {"draft.py": PLUGIN_FILE, **NEIGHBOURS}.items():
        (tmp_path / "mine" / name).write_text(text)
    (tmp_path / "crowd.toml").write_text(SCENARIO)
    found = json.loads(python("-c", SCRIPT, backend))
    assert not found["stayed_home"]
    assert len(found["alone"]) == 13
    for apart, alone in zip(found["apart"], found["alone"], strict=True):
        assert apart == alone


@pytest.fixture
def threads(monkeypatch):
    """The threads on which rules get bound, with any table taken for a large one."""
    monkeypatch.setattr(parallel, "_LEAST_NUMBERS", 0)
    monkeypatch.setattr(parallel, "_LEAST_IN_A_SERIES", 0)
    monkeypatch.setattr(parallel, "cores", lambda: 4)
    seen, bound_with_intervals = set(), backtest.bound_with_intervals
    monkeypatch.setattr(
        backtest,
        "bound_with_intervals",
        lambda *given: seen.add(threading.current_thread()) or bound_with_intervals(*given),
    )
    return seen


@pytest.mark.parametrize(
    ("kind", "loss"), [*LOSSES.items(), ("probabilities", "proper(tsallis(alpha=1.5))")]
)
def test_rules_on_threads_issue_what_they_would_alone(threads, kind, loss):
    details = {"time": np.arange(3000) // 6, "series": np.arange(3000) % 2}
    forecasts = forecasts_of(kind, *arrays(kind, rounds=3000, absent=0.2), **details)
    runs = mm.compare(forecasts, loss=loss).runs
    assert len(threads) > 1
    for run in runs:
        assert np.array_equal(run.predictions, mm.replay(forecasts, run.rule, loss).predictions)


def test_a_third_partys_plugin_or_one_job_stays_on_the_callers_thread(threads):
    class Root(mm.Entropy):
        def term(self, weights):
            return -(weights**0.5)

    forecasts = forecasts_of("probabilities", *arrays("probabilities"))
    mm.compare(forecasts, ["aa", mm.rules.GAA(Root(), eta=0.5)], "log")
    mm.compare(forecasts, ["aa", "mlpol"], "log", n_jobs=1)
    assert threads == {threading.current_thread()}


def test_an_error_on_a_thread_reaches_the_caller(threads):
    forecasts = forecasts_of("numbers", *arrays("numbers", absent=0.2))
    with pytest.raises(mm.MarketmixError, match="ridge"):
        mm.compare(forecasts, ["mlpol", "ridge", "boa"])
