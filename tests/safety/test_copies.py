"""No copy shares anything with its original, and no returned array leads back to a result."""

import contextlib
import copy
import pickle
from collections.abc import Mapping

import cloudpickle
import joblib
import numpy as np
import pytest
from games import arrays

import marketmix as mm
from marketmix._report.strict_json import strict_json


def out_of_band(thing, path):
    buffers = []
    return pickle.loads(pickle.dumps(thing, 5, buffer_callback=buffers.append), buffers=buffers)


def through_joblib(mode):
    return lambda thing, path: joblib.load(joblib.dump(thing, path)[0], mmap_mode=mode)


COPIERS = {
    "copy": lambda thing, path: copy.copy(thing),
    "deepcopy": lambda thing, path: copy.deepcopy(thing),
    "pickle": lambda thing, path: pickle.loads(pickle.dumps(thing, 4)),
    "cloudpickle": lambda thing, path: pickle.loads(cloudpickle.dumps(thing)),
    "out of band": out_of_band,
    **{f"joblib {mode}": through_joblib(mode) for mode in (None, "r", "r+", "c")},
}
every_copier = pytest.mark.parametrize("copier", COPIERS.values(), ids=COPIERS)
TABLE, OBSERVED = arrays("probabilities", rounds=12)


class Leader(mm.PythonRule):
    def start(self, game):
        return {"loss": np.zeros(game.experts)}

    def weigh(self, state, round):
        return np.exp(-state["loss"][round.experts])

    def update(self, state, feedback):
        state["loss"][feedback.experts] += feedback.losses


def learner(rule):
    def make():
        made = mm.Learner(4, 3, rule=rule)
        made.predict(TABLE[0], key="open")
        made.predict(TABLE[1])
        return made

    def use(made):
        made.update(0), made.update(1, key="open")
        return made.predict(TABLE[2]), made.predict(TABLE[3], key="next"), made.weights

    return make, use


def stream():
    made = mm.Stream()
    made.feed(forecasts().select(range(6)))
    return made


def market():
    made = mm.Market(3, "tsallis", providers={"cy": 1})
    made.open_account("ann", np.inf)
    made.buy([0, 1], 5, trader="ann")
    return made


def forecasts():
    return mm.Forecasts(TABLE, OBSERVED, time=np.arange(12), benchmarks={"first": TABLE[:, 0]})


CHANGING = {
    "auto": learner("auto"),
    "gaa": learner(mm.rules.GAA(mm.entropies.Renyi().value_only(), eta=0.2)),
    "python": learner(Leader()),
    "stream": (
        stream,
        lambda made: (lambda fed: (fed.predictions, fed.new))(made.feed(forecasts())),
    ),
    "market": (
        market,
        lambda made: [
            [made.buy(0, 9, trader=name) for name in ("ann", *range(70))],
            made.settle(0),
        ],
    ),
    "bettors": (lambda: mm.adapters.Bettors([1] * 4, 3), lambda made: made.settle(TABLE[0], 0)),
}


@every_copier
@pytest.mark.parametrize("name", CHANGING)
def test_a_copy_works_and_is_its_own(name, copier, tmp_path):
    make, use = CHANGING[name]
    original, expected = make(), strict_json(use(make()))
    twin = copier(original, tmp_path / "first")
    second = copier(twin, tmp_path / "second")
    assert [strict_json(use(each)) for each in (twin, original, second)] == [expected] * 3


@pytest.mark.parametrize("mode", ["r+", "c"])
def test_using_a_mapped_copy_leaves_its_file_alone(mode, tmp_path):
    make, use = CHANGING["auto"]
    before = joblib.dump(make(), tmp_path / "learner") and (tmp_path / "learner").read_bytes()
    use(joblib.load(tmp_path / "learner", mmap_mode=mode))
    assert (tmp_path / "learner").read_bytes() == before


RESULTS = {
    "forecasts": forecasts,
    "run": lambda: mm.replay(forecasts(), "aa"),
    "comparison": lambda: mm.compare(forecasts(), ["aa"], "log"),
    "combined": lambda: stream().feed(forecasts()),
    "reference": lambda: mm.hindsight.best_sequence(forecasts(), switches=1),
    "equivalence": lambda: mm.equivalence(forecasts()),
    "witness": lambda: mm.witness("log", "shannon", eta=2),
    "simulation": lambda: mm.simulate(runs=3),
    "scoring rule": lambda: mm.adapters.to_scoring_rule(mm.Market(2)),
    "ledger": lambda: market().ledger,
    **{name: make for name, (make, _) in CHANGING.items()},
}


def public_arrays(thing, depth=0):
    """Every array that attributes, items and `to_json` lead to."""
    if isinstance(thing, np.ndarray):
        yield thing
    elif depth < 4 and isinstance(thing, Mapping | list | tuple):
        for item in thing.values() if isinstance(thing, Mapping) else thing:
            yield from public_arrays(item, depth + 1)
    elif depth < 4 and type(thing).__module__.startswith("marketmix"):
        for name in (name for name in dir(thing) if not name.startswith("_")):
            value = getattr(thing, name, None)
            yield from public_arrays(
                value() if name in ("to_json", "to_array") else value, depth + 1
            )


@pytest.mark.parametrize(
    "copier", [lambda thing, path: thing, *map(COPIERS.get, ["deepcopy", "joblib r+"])]
)
@pytest.mark.parametrize("name", [name for name in RESULTS if name != "ledger"])  # it has no arrays
def test_writing_to_a_returned_array_changes_no_result(name, copier, tmp_path):
    thing = copier(RESULTS[name](), tmp_path / "copy")
    for array in public_arrays(thing):
        with contextlib.suppress(ValueError):
            array[...] = 7
    found, expected = (list(public_arrays(each)) for each in (thing, RESULTS[name]()))
    assert found
    np.testing.assert_equal(found, expected)


def test_forecasts_keep_no_hold_on_their_input_and_take_no_new_attributes():
    table, observed, time = TABLE.copy(), OBSERVED.copy(), np.arange(12.0)
    made = mm.Forecasts(table, observed, time=time)
    table[:], observed[:], time[:] = 0, 99, 0
    assert mm.replay(made).total_loss == mm.replay(forecasts()).total_loss
    with pytest.raises(AttributeError, match="cannot be changed"):
        made.observed = observed
