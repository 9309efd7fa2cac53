import os
import signal
import threading

import numpy as np
import pytest

import marketmix as mm

ROUNDS = 10_000_000


@pytest.fixture(scope="module")
def change_of_leader():
    """The first expert knows the coin for a third of the rounds, and the second for the rest."""
    coin = np.where(np.arange(ROUNDS) < ROUNDS // 3, 0.8, 0.2)
    observed = (np.random.default_rng(0).random(ROUNDS) > coin).astype(float)
    return mm.Forecasts(np.broadcast_to([[0.8, 0.2], [0.2, 0.8]], (ROUNDS, 2, 2)), observed)


@pytest.mark.parametrize(
    ("rule", "loss"),
    [
        ("bayes", "log"),
        ("aa", "brier"),
        ("gaa", "log"),
        ("mlpol", "log"),
        ("ewa(0.1, gradient=False)", "log"),
        ("auto", "log"),
    ],
)
def test_after_ten_million_rounds_the_bound_holds_and_a_laggard_has_recovered(
    change_of_leader, rule, loss
):
    run = mm.replay(change_of_leader, rule, loss, keep_weights=True)
    assert np.abs(run.weights @ np.ones(2) - 1).max() < 1e-14
    assert np.abs(run.predictions @ np.ones(2) - 1).max() < 1e-14
    assert run.weights[ROUNDS // 3 - 1, 1] < 0.1
    assert run.weights[-1000:, 1].mean() > 0.9
    if rule in ("bayes", "aa", "gaa"):
        assert (run.regret <= run.bound + 1e-5).all()  # sums of size 10⁷ round at about 10⁻⁶


@pytest.mark.parametrize("play", [mm.replay, mm.compare])
def test_ctrl_c_stops_a_run_that_would_take_hours(play):
    experts = np.zeros(ROUNDS // 10, int)
    forecasts = mm.Forecasts.from_rows(
        np.arange(len(experts)),
        experts,
        np.full((len(experts), 2), 0.5),
        experts,
        space=mm.Space.of(2),
        experts=20_000,
    )
    play(forecasts.select([0]), "gaa")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        play(forecasts, "gaa")
