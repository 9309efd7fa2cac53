import random
import re

import pytest

import marketmix as mm
from marketmix._contracts.plugin import parameters
from marketmix._plugins.registry import FAMILIES, REGISTRY
from marketmix._plugins.spec import LONGEST_SPEC, meanings, resolve

VALUES = [
    *["0", "1", "-1", "0.5", "2", "1e-320", "1e307", "1e999", "9" * 400, "1j", "-True", "true"],
    *["None", "nan", "inf", "'a'", "b'a'", "''", "...", "[]", "[0.25, 0.75]", "[[1], 2]", "[a]"],
    *["{}", "{1}", "shannon", "'tsallis(0.2)'", "product([1, 2])", "log", "*a", "f'{a}'", "1 + 1"],
]
NOISE = [*"()[],=.*'\"\\#-: \n\0\ud800é𝐚", "lambda", "**", ":=", " if ", " for "]


def registered():
    return [entry.plugin for family in FAMILIES for entry in REGISTRY.entries(family).values()]


def random_spec(dice, plugins):
    plugin = dice.choice(plugins)
    arguments = [
        dice.choice([f"{field.alias}=", f"{field.alias}=", ""]) + dice.choice(VALUES)
        for field in parameters(plugin)
        if dice.random() < 0.6
    ]
    letters = list(f"{plugin.name}({', '.join(arguments)})")
    for _ in range(dice.choice([0, 0, 1, 3])):
        at = dice.randrange(len(letters))
        letters[at : at + dice.randrange(2)] = [dice.choice(NOISE)]
    return "".join(letters)


def test_any_text_gives_a_plugin_that_round_trips_or_a_clear_error():
    dice, plugins, built = random.Random(0), registered(), 0
    for _ in range(10_000):
        try:
            found = meanings(random_spec(dice, plugins))
        except mm.MarketmixError:
            continue
        for plugin in found:
            assert resolve(repr(plugin), plugin.family) == plugin
            built += 1
    assert 1000 < built < 9000


def test_every_registered_plugin_round_trips():
    for kind in registered():
        assert resolve(repr(kind()), kind.family) == kind()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("gaa(" * 1000 + ")" * 1000, "nested more than 16 deep"),
        ("gaa(')" + ")" * 1000 + "'," + "[" * 1000, "Cannot read"),
        ("aa(" + "-" * 100_000 + "1)", "Cannot read"),
        ("aa(" + "1+" * 100_000 + "1)", "Cannot read"),
        ("aa" + ".a" * 100_000, "Cannot read"),
        ("a" * (LONGEST_SPEC + 1), "longer than"),
    ],
    ids=["calls", "hidden brackets", "signs", "sums", "attributes", "length"],
)
def test_a_monstrous_spec_is_refused_in_a_short_message(spec, message):
    with pytest.raises(mm.MarketmixError, match=message) as refusal:
        resolve(spec, "rule")
    assert len(str(refusal.value)) < 200


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("mlpoll", "Unknown rule 'mlpoll'. Did you mean 'mlpol'? Valid: auto, bayes, aa"),
        ("gaa(entropy=tsalis)", "Unknown entropy 'tsalis'. Did you mean 'tsallis'? Valid: shannon"),
        ("gaa(etta=1)", "Did you mean 'eta'? Valid: entropy, eta, greedy."),
        ("aa(1, eta=1)", "eta is given twice"),
        ("aa(1, 2)", "too many arguments"),
        ("aa(eta=fast)", "aa: eta must be a number, not 'fast'"),
    ],
)
def test_a_mistake_is_named_with_the_valid_choices(spec, message):
    with pytest.raises(mm.MarketmixError, match=re.escape(message)):
        resolve(spec, "rule")


def test_a_spec_is_never_run(tmp_path):
    with pytest.raises(mm.MarketmixError):
        resolve(f"aa(eta=open({str(tmp_path / 'made')!r}, 'w'))", "rule")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("alias", "name"),
    [("mse(0, 9)", "square(low=0, high=9)"), ("mae", "absolute"), ("mape", "percentage")],
)
def test_a_loss_has_a_second_name(alias, name):
    assert [repr(each) for each in (resolve(alias, "loss"), *meanings(alias))] == [name, name]


def test_an_alias_gives_way_to_a_plugin_of_that_name():
    @mm.register
    class MAE(mm.PointLoss):
        def value(self, predictions, observed):
            return abs(predictions - observed)

    assert isinstance(resolve("mae", "loss"), MAE)
