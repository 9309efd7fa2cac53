import attrs
import numpy as np
import pytest
from scipy.special import xlogy

import marketmix as mm


@attrs.frozen
class Scaled(mm.Entropy):
    scales: tuple = (1, 2, 4, 8)

    def value(self, weights):
        return (np.array(self.scales) * xlogy(weights, weights)).sum(-1)


def forecasts(experts):
    return mm.Forecasts(np.full((2, experts, 2), 0.5), [0, 1])


def test_the_size_is_found():
    sizes = [Scaled((1,) * size).fixed_size for size in (2, 4, 500)]
    assert (sizes, mm.entropies.Shannon().fixed_size) == ([2, 4, 500], None)


def test_check_and_mixability_use_that_size():
    assert not mm.testing.check(Scaled()).failed
    thrice = Scaled((3,) * 5)  # three times Shannon's, whose constant is 1
    assert mm.mixability("log", thrice) == pytest.approx(3, rel=1e-3)
    assert mm.mixability_table("log", thrice).experts == 5


@pytest.mark.parametrize(
    "misuse",
    [
        lambda entropy: mm.Market(3, entropy),
        lambda entropy: mm.Market(4, entropy).split(0, {"a": 0.5, "b": 0.5}),
        lambda entropy: mm.mixability("log", entropy, experts=3),
        lambda entropy: mm.replay(forecasts(1), mm.rules.GAA(entropy, eta=0.1)),
        lambda entropy: mm.replay(forecasts(2), "average", mm.losses.Proper(entropy)).total_loss,
        lambda entropy: mm.Learner(4, 2, rule=mm.rules.GAA(entropy, eta=0.1)).add_experts(["e"]),
    ],
)
def test_any_other_size_is_refused_by_name(misuse):
    with pytest.raises(mm.MarketmixError, match=r"scaled.* exactly 4"):
        misuse(Scaled())
