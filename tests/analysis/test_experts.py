import json

import numpy as np
import pytest
from games import arrays, forecasts_of

import marketmix as mm
from marketmix._analysis.comparison import experts
from marketmix._data.revisions import Revisions
from marketmix._engine.backtest import Backtest

NAN = np.nan


def rise(whole, fewer):
    rounds = ~np.isnan(fewer.losses)
    return fewer.losses[rounds].sum() / whole.losses[rounds].sum() - 1


def words(result):
    return " ".join(str(result).split())


def gappy(kind):
    """Some absences, a round that the first expert has to itself, and an open round."""
    table, observed = arrays(kind)
    table, observed = table.copy(), observed.astype(float)
    table[::5, 1] = table[3::7, 3] = table[11, 1:] = observed[-1] = NAN
    return table, observed


@pytest.mark.parametrize("kind", ["numbers", "probabilities", "quantiles"])
@pytest.mark.parametrize(
    ("rule", "prior", "timing"),
    [
        ("auto", None, {}),
        ("auto", [1, 2, 3, 4], {"delay": 2}),
        ("boa", [4, 1, 1, 2], {"sequential": True}),
        ("median", None, {}),
    ],
)
def test_a_contribution_is_a_plain_replay_without_the_expert(kind, rule, prior, timing):
    table, observed = gappy(kind)
    trust = np.random.default_rng(0).uniform(0.2, 1, table.shape[:2])
    rounds = np.arange(len(table))
    about = {"time": rounds // 4, "series": rounds % 2, "unit": rounds % 3}
    forecasts = forecasts_of(kind, table, observed, confidence=trust, **about)
    whole, expected = mm.replay(forecasts, rule, prior=prior, **timing), []
    for expert in range(4):
        rest = np.delete(np.arange(4), expert)
        fewer = forecasts_of(kind, table[:, rest], observed, confidence=trust[:, rest], **about)
        weights = prior and np.array(prior)[rest]
        expected.append(rise(whole, mm.replay(fewer, rule, prior=weights, **timing)))
    found = mm.compare(forecasts, [rule], whole.loss, prior=prior, **timing)
    assert found.experts["contribution"].to_list() == pytest.approx(expected)
    assert "leaves out any rounds that only that expert forecast" in words(found)


def test_rounds_losses_and_weights_follow_their_definitions():
    table, observed = gappy("numbers")
    forecasts = mm.Forecasts(table, observed, experts=list("abcd"))
    comparison = mm.compare(forecasts, ["mlpol"])
    own = (table - observed[:, None]) ** 2
    plain = np.where(np.isnan(own), NAN, ((np.nanmean(table, 1) - observed) ** 2)[:, None])
    frame = comparison.experts
    assert frame["expert"].to_list() == list("abcd")
    assert frame["rounds"].to_list() == (~np.isnan(own)).sum(0).tolist()
    assert frame["mean_loss"].to_numpy() == pytest.approx(np.nanmean(own, 0))
    assert frame["relative_loss"].to_numpy() == pytest.approx(
        np.nansum(own, 0) / np.nansum(plain, 0)
    )
    weights = mm.replay(forecasts, "mlpol").weights[:-1]
    assert frame["weight"].to_numpy() == pytest.approx(weights.mean(0))
    assert comparison.to_json()["experts"] == frame.to_dicts()


def test_revised_outcomes_are_learnt_as_they_stood():
    table, observed = arrays("numbers")
    time = np.arange(len(table))

    def revised(table):
        revisions = Revisions(np.array([2, 5]), np.array([30, 40]), np.array([9.0, -9.0]))
        return mm.Forecasts(table, observed, time=time)._with(_revisions=revisions)

    expected = rise(mm.replay(revised(table), "mlpol"), mm.replay(revised(table[:, 1:]), "mlpol"))
    found, unrevised = (
        mm.compare(each, ["mlpol"]).experts["contribution"][0]
        for each in (revised(table), mm.Forecasts(table, observed, time=time))
    )
    assert found == pytest.approx(expected)
    assert found != pytest.approx(unrevised)


def test_rounds_with_outcomes_of_their_own():
    rounds, who = [0, 0, 1, 1], [0, 1, 0, 1]
    values = [[0.5, 0.5], [0.9, 0.1], [0.2, 0.2, 0.6], [0.4, 0.4, 0.2]]
    own = [["a", "b"], ["x", "y", "z"]]
    forecasts = mm.Forecasts.from_rows(
        rounds, who, values, ["a", "z"], experts=2, round_outcomes=own
    )
    found = mm.compare(forecasts, ["average"], "log").experts["contribution"].to_numpy()
    assert found == pytest.approx(np.log([0.9 * 0.2, 0.5 * 0.6]) / np.log(0.7 * 0.4) - 1)


def test_with_mixed_scales_every_unit_also_counts_equally():
    # The average misses by 100 and by 1. Without the first expert it misses by 200 and by ½.
    forecasts = mm.Forecasts([[0, 200], [1.5, 0.5]], [0, 0], unit=["city", "village"])
    first = mm.compare(forecasts, ["average"], "mae").experts.row(0, named=True)
    assert first["contribution"] == pytest.approx(200.5 / 101 - 1)
    assert first["scale_free_contribution"] == pytest.approx(0)


def test_a_round_that_is_infinite_either_way_is_left_out():
    chances = np.array([[0.0, 0.0, 0.0], [0.6, 0.0, 0.0], [0.9, 0.6, 0.3]])
    forecasts = mm.Forecasts(chances, [1, 1, 1], kind="probabilities")
    comparison = mm.compare(forecasts, ["average"], "log")
    expected = np.log([0.3 * 0.6, 0.3 * 0.75]) / np.log(0.2 * 0.6) - 1
    assert comparison.experts["contribution"].to_list() == pytest.approx([np.inf, *expected])
    assert comparison.to_json()["experts"][0]["contribution"] == "Infinity"
    assert "+inf " in str(comparison)


@pytest.mark.parametrize(
    ("table", "options", "expected", "note"),
    [
        ([[1], [3]], {}, [NAN], "for 0: it is the only expert."),
        ([[1, NAN], [3, NAN]], {}, [NAN, NAN], "only expert in the scored rounds"),
        ([[1, 5], [3, 5]], {"prior": [1, 0]}, [NAN, 0], "it has all the prior weight"),
        ([[1, 3], [2, 2]], {}, [np.inf, np.inf], "+inf"),
        ([[2, 2], [2, 2]], {}, [0, 0], "+0.00%"),
    ],
)
def test_a_pool_that_gives_no_ratio_says_so(table, options, expected, note, tmp_path):
    comparison = mm.compare(mm.Forecasts(table, [2, 2]), ["ewa(eta=1)"], **options)
    assert comparison.experts["contribution"].to_list() == pytest.approx(expected, nan_ok=True)
    assert note in words(comparison)


def test_a_rule_that_needs_the_whole_pool_still_gets_its_table():
    class OfFour(mm.rules.Average):
        def bind(self, game):
            if game.experts != 4:
                raise mm.MarketmixError("It needs four experts.")
            return super().bind(game)

    comparison = mm.compare(mm.Forecasts(*arrays("numbers")), [OfFour()])
    assert "No contribution for 4 experts: It needs four experts." in words(comparison)


def test_the_focus_is_the_best_rule_unless_one_is_named():
    forecasts = mm.Forecasts([[0, 0.1, 9]] * 3, [0.1] * 3, unit=["a", "b", "a"])
    best = mm.compare(forecasts, ["mlpol", "median"])
    assert best.to_json()["focus"] == {"rule": "median", "loss": "square"}
    assert best.experts["weight"].is_nan().all()
    assert "median gives no weights" in words(best)
    named = mm.compare(forecasts, ["median"], focus="mlpol")
    assert named.focus is named["mlpol"]
    assert "The experts in mlpol" in str(named)
    assert "mlpol by unit" in str(named)


def crowd():
    """Expert 0 is the best, 1 is the worst but has the weight, and 2 was lucky once."""
    table = np.random.default_rng(0).normal(size=(40, 30)) * [0.1, 9, *[1] * 28]
    table[0, 2], table[1:, 2] = 0, NAN
    return mm.Forecasts(table, np.zeros(40)), {"prior": [1, 1000, *[1] * 28]}


def replayed(comparison):
    return np.flatnonzero(comparison.experts["contribution"].is_not_nan()).tolist()


def test_leaders_are_those_with_most_weight_and_those_with_least_loss():
    forecasts, prior = crowd()
    found = {
        asked: replayed(mm.compare(forecasts, ["ewa(eta=1e-9)"], contributions=asked, **prior))
        for asked in (0, 2, None, "all")
    }
    assert (found[0], found[2], len(found[None]), len(found["all"])) == ([], [0, 1], 12, 30)


@pytest.fixture
def plays(monkeypatch):
    pools, play = [], Backtest.play

    def counted(self, *arguments, **options):
        pools.append(self.game.experts)
        return play(self, *arguments, **options)

    monkeypatch.setattr(Backtest, "play", counted)
    return pools


def test_nothing_is_replayed_until_it_is_read_and_then_only_once(plays):
    comparison = mm.compare(mm.Forecasts(*arrays("numbers")), ["mlpol"])
    comparison.to_frame()
    assert plays == [4, 4]
    str(comparison), comparison.experts, comparison.to_json()
    assert plays == [4, 4, 4, 3, 3, 3, 3]


@pytest.mark.parametrize(("replays", "leaders"), [(0, 0), (1, 0), (4, 3)])
def test_a_large_table_gets_fewer_replays_unless_asked(monkeypatch, plays, replays, leaders):
    forecasts, _ = crowd()
    monkeypatch.setattr(experts, "_MOST_WORK", (replays + 0.5) * (forecasts.values.size + 50 * 40))
    comparison = mm.compare(forecasts, ["mlpol"])
    assert (len(replayed(comparison)), len(plays)) == (leaders, 2 + replays)
    assert "--contributions takes" in words(comparison)
    assert len(replayed(mm.compare(forecasts, ["mlpol"], contributions=5))) == 5


@pytest.mark.parametrize("asked", [-1, 1.5, True, "some", [1]])
def test_a_bad_count_is_refused(asked):
    with pytest.raises(mm.MarketmixError, match="contributions must be"):
        mm.compare(mm.Forecasts([[1, 2]], [3]), contributions=asked)


def test_the_command_takes_the_focus_and_the_count(cli):
    result = cli("compare", "--demo", "--focus", "aa", "--contributions", 2, "--json")
    found = json.loads(result.stdout)
    assert found["focus"] == {"rule": "aa", "loss": "log"}
    assert sum(each["contribution"] is not None for each in found["experts"]) == 2
    assert cli("compare", "--demo", "--contributions", "few").exit_code == 2
