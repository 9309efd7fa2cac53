import base64
import datetime
import json
import random
import resource
import signal
import zlib
from pathlib import Path

import numpy as np
import pytest
from games import LOSSES, PAIRINGS, absence_for, arrays, forecasts_of, space_of

import marketmix as mm
from marketmix._live.columns import packed, unpacked
from marketmix._saved import checksum, locked

SAMPLES = Path(__file__).parent.parent / "samples"


@pytest.fixture
def path(tmp_path):
    learner = mm.Learner(["a", "b"], ["y", "n"], rule="bayes")
    learner.predict([[0.9, 0.1], [0.3, 0.7]])
    learner.update("y")
    learner.save(tmp_path / "state.json")
    return tmp_path / "state.json"


@pytest.mark.parametrize(("rule", "kind"), PAIRINGS)
def test_a_saved_learner_carries_on_exactly(rule, kind, tmp_path):
    predictions, observed = arrays(kind, rounds=30, absent=absence_for(rule))
    expected = mm.replay(forecasts_of(kind, predictions, observed, delay=1), rule, LOSSES[kind])
    learner = mm.Learner(4, rule=rule, loss=LOSSES[kind], **space_of(kind))
    for round, forecasts in enumerate(predictions):
        assert np.array_equal(learner.predict(forecasts, key=round), expected.predictions[round])
        if round % 10 == 5:
            learner.save(tmp_path / "state.json")
            learner = mm.Learner.load(tmp_path / "state.json")
        if round:
            learner.update(observed[round - 1], key=round - 1)


@pytest.mark.parametrize(
    "key", [None, "01", 1, 1.5, ("US", 2), datetime.date(2025, 1, 4), np.datetime64("2025-01-04")]
)
def test_open_rounds_keep_their_keys_and_ruled_out_experts_stay_out(key, path):
    learner = mm.Learner.load(path)
    learner.predict([[0, 1], [0.5, 0.5]], key="zero")
    learner.update("y", key="zero")
    learner.predict([[0.5, 0.5]] * 2, key=key)
    learner.save(path)
    json.loads(path.read_text(), parse_constant=pytest.fail)
    loaded = mm.Learner.load(path)
    loaded.update("n", key=key)
    assert loaded.weights.tolist() == [0, 1]


def test_a_label_that_cannot_be_saved_leaves_the_file_whole(path):
    before, learner = path.read_bytes(), mm.Learner.load(path)
    learner.predict([[0.5, 0.5]] * 2, key=object())
    with pytest.raises(mm.MarketmixError, match="Cannot save the label"):
        learner.save(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:100], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: text.replace("0.5", "0.6", 1), "checksum"),
        (lambda text: text.replace('"version": ', '"version": 9'), "newer"),
        (lambda text: text.replace('"version": 5', '"version": 3'), "never released"),
        (lambda text: '{"format": "marketmix market"}', "not a saved marketmix state"),
    ],
)
def test_a_damaged_or_newer_state_is_refused(path, damage, message):
    path.write_text(damage(path.read_text()))
    with pytest.raises(mm.MarketmixError, match=message):
        mm.Learner.load(path)


def test_a_second_writer_is_refused(path):
    first, second = mm.Learner.load(path), mm.Learner.load(path)
    with locked(path), pytest.raises(mm.MarketmixError, match="another writer"):
        first.save(path)
    first.predict([[0.5, 0.5]] * 2)
    first.save(path)
    with pytest.raises(mm.MarketmixError, match="Another writer has changed"):
        second.save(path)
    assert mm.Learner.load(path).open_rounds == [None]


def test_a_full_disk_leaves_the_old_state(path):
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    learner = mm.Learner(5000)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(mm.MarketmixError, match="Cannot write"):
            learner.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert path.read_bytes() == before
    assert [each.name for each in path.parent.iterdir() if each.suffix != ".lock"] == [path.name]


def mutate(node, rng):
    """Replace or drop one value, somewhere in nested data."""
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.8:
        mutate(node[key], rng)
    elif rng.random() < 0.3:
        del node[key]
    else:
        node[key] = rng.choice([None, -1, 7, 2.5, 10**30, "x", "Infinity", [], {}, [[1]], True])


@pytest.mark.parametrize(("rule", "kind"), [("auto", "numbers"), ("gaa", "probabilities")])
def test_states_forged_with_a_valid_checksum_give_only_clear_errors(rule, kind, tmp_path):
    whole = forecasts_of(
        kind, *arrays(kind, rounds=12, absent=0.2), time=np.arange(12) // 2, unit=np.arange(12) % 2
    )
    stream, path, rng = mm.Stream(rule, window=2), tmp_path / "state.json", random.Random(0)
    stream.feed(whole.select(range(8)))
    stream.save(path)
    text, refused = path.read_text(), 0
    for _ in range(400):
        body = json.loads(text)
        envelope = {name: body.pop(name) for name in ("format", "version", "sha256")}
        mutate(body, rng)
        path.write_text(json.dumps(envelope | {"sha256": checksum(body)} | body))
        try:
            mm.Learner.load(path)
            mm.Stream.load(path).feed(whole)
        except mm.MarketmixError:
            refused += 1
    assert refused > 200


def test_a_long_array_is_in_zlibs_own_format():
    numbers = np.sin(np.arange(1000.0))
    saved = packed(numbers)
    planes = np.frombuffer(zlib.decompress(base64.b64decode(saved["zlib"])), np.uint8)
    assert planes.reshape(8, -1).T.tobytes() == numbers.astype("<f8").tobytes()
    with pytest.raises(ValueError, match="cannot be unpacked"):
        unpacked(saved | {"zlib": "AAAA" + saved["zlib"][4:]})


class Uncalibrated(mm.rules.Auto):
    def bind(self, game):
        return super().bind(game).inner


def sample_game(kind):
    """What the samples were made from: they have been fed the first six of these rounds."""
    predictions = np.sin(np.arange(8 * 2 * 3) * 1.7).reshape(8, 2, 3) + 1.1
    if kind != "probabilities":
        predictions = predictions[..., 0] if kind == "numbers" else np.sort(predictions)
    predictions = (
        predictions / predictions.sum(-1, keepdims=True) if kind == "probabilities" else predictions
    )
    time = np.datetime64("2025-01-04") + 7 * np.arange(8)
    return forecasts_of(kind, predictions, np.arange(8) % 3, time=time, experts=["a", "b"])


@pytest.mark.parametrize(
    "sample",
    sorted(SAMPLES.glob("state-*/*.json")),
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_every_saved_sample_carries_on_as_one_run(sample):
    rule, kind = sample.stem.split("-")
    whole = sample_game(kind)
    # Earlier versions had another `auto`, whose learning carries over only roughly.
    is_older = rule == "auto" and sample.parent.name == "state-1"
    tolerance = {"abs": 0.06} if is_older else {"rel": 1e-9}
    if sample.stem == "auto-quantiles" and sample.parent.name != "state-5":
        rule = Uncalibrated()  # they kept no errors to calibrate by
    expected = mm.replay(whole, rule, LOSSES[kind]).predictions[6:]
    combined = mm.Stream.load(sample).feed(whole)
    assert combined.predictions[-2:] == pytest.approx(expected, **tolerance)
    assert (combined.new, combined.revisions) == (2, [])
    learner = mm.Learner.load(sample)
    assert learner.predict(whole.to_array()[6]) == pytest.approx(expected[0], **tolerance)
    is_unguarded = sample.parts[-2:] == ("state-1", "auto-probabilities.json")
    assert ("no bound for them" in str(learner.no_bound_reason)) == is_unguarded


@pytest.mark.parametrize("kind", LOSSES)
def test_an_older_auto_keeps_what_it_learnt_about_each_expert(kind):
    """The sample learnt 200 rounds of these experts, and has three more open."""
    predictions, observed = arrays(kind, rounds=400)
    learner = mm.Learner.load(SAMPLES / f"long-auto-1/{kind}.json")
    fresh, unbroken = (mm.Learner(4, loss=LOSSES[kind], **space_of(kind)) for _ in range(2))
    assert list(learner.open_rounds) == [200, 201, 202]
    for round in range(203):
        unbroken.predict(predictions[round])
        unbroken.update(observed[round])
    for round in learner.open_rounds:
        learner.update(observed[round], key=round)
    assert (learner.experts, learner.rounds) == (fresh.experts, 203)
    gaps = [np.abs(each.weights - unbroken.weights).sum() for each in (learner, fresh)]
    assert gaps[0] < gaps[1] / 2


def matches_by_day(rounds, observed):
    """Two leagues with two matches a day, whose rounds have no names."""
    chances = (np.sin(np.arange(24 * 2) * 1.3).reshape(24, 2) + 1.2) / 2.4
    days, home = np.arange(24) // 4, np.array(["Ely", "Rye", "Ayr", "Kew"] * 6)
    whole = mm.Forecasts(
        np.stack([chances, 1 - chances], -1),
        observed,
        time=days,
        series=np.arange(24) // 2 % 2,
        keys={"home": home},
    )
    return whole.select(rounds)


@pytest.mark.parametrize("rule", ["bayes", "aa", "auto"])
def test_unnamed_open_rounds_of_version_1_get_their_outcomes(rule):
    """The sample was fed five days, of which the last had no outcomes yet."""
    stream, observed = mm.Stream.load(SAMPLES / f"open-rounds-1/{rule}.json"), np.arange(24) % 3 % 2
    assert [len(each.open_rounds) for each in stream.learners.values()] == [2, 2]
    combined = stream.feed(matches_by_day(np.arange(23, 15, -1), observed))
    assert (combined.new, combined.repeated, combined.learnt, combined.revisions) == (4, 4, 4, [])
    assert stream.learners[0].bound is None
    if rule == "bayes":
        whole = mm.replay(matches_by_day(range(24), observed), rule)
        assert combined.predictions == pytest.approx(whole.predictions[:15:-1], rel=1e-12)


def test_a_state_grows_with_its_forecasts_and_not_with_series_times_experts(tmp_path):
    sizes = []
    for series in (20, 200):
        rounds = np.repeat(np.arange(3 * series), 3)
        experts = rounds // 3 * 3 + np.arange(len(rounds)) % 3
        forecasts = mm.Forecasts.from_rows(
            rounds,
            experts,
            np.sin(np.arange(len(rounds))),
            np.cos(np.arange(3 * series)),
            experts=3 * series,
            series=np.arange(3 * series) // 3,
            time=np.arange(3 * series) % 3,
        )
        stream = mm.Stream()
        stream.feed(forecasts.select(forecasts.time < 2))
        stream.save(path := tmp_path / f"{series}.json")
        sizes.append(path.stat().st_size)
        assert np.array_equal(
            mm.Stream.load(path).feed(forecasts).predictions, mm.replay(forecasts).predictions
        )
    assert sizes[1] < 11 * sizes[0]
