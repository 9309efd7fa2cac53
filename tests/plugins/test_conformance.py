import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import marketmix as mm
from marketmix._plugins.registry import FAMILIES, REGISTRY
from marketmix.testing._kit import CHECKS

BUILT_IN = sorted({name for family in FAMILIES for name in REGISTRY.entries(family)})
VARIANTS = [
    "tsallis(alpha=0.1)",
    "tsallis(alpha=1)",
    "tsallis(alpha=2)",
    "renyi(alpha=0.9)",
    "product(weights=[1, 3])",
    "product(weights=[1, 2, 3, 4, 5])",
    "log(floor=0.05)",
    "proper(entropy=tsallis(alpha=1.5))",
    "square(low=-5, high=20)",
    "gaa(entropy=renyi)",
    "gaa(entropy=quadratic, eta=0.5, greedy=true)",
    "gaa(entropy=product(weights=[1, 2]))",
    "ewa(eta=0.5, gradient=false)",
    "fixed_share(eta=0.5, alpha=0.1)",
    "kelly(fraction=0.5, belief=[0.2, 0.8])",
]
CONCAVE = """
import marketmix as mm
class Hill(mm.Entropy):
    def value(self, weights):
        print("debugging")
        return -(weights**2).sum(-1)
"""


@pytest.mark.parametrize("spec", BUILT_IN + VARIANTS)
def test_built_in_plugins_conform(spec):
    result = mm.testing.check(spec)
    assert not result.failed, result
    assert sum(finding.status == "passed" for finding in result.findings) >= 4


def test_a_name_in_two_families_is_checked_in_both_unless_one_is_chosen(cli):
    def families(*words):
        found = json.loads(cli("check", "spherical", "--json", *words).stdout)
        return {each["family"] for each in found["checks"]}

    assert families() == {"entropy", "loss"}
    assert families("--family", "loss") == {"loss"}


def test_a_failure_exits_1_and_shows_the_property_and_the_input(cli, tmp_path):
    (tmp_path / "hill.py").write_text(CONCAVE)
    words = ["check", "hill", "--plugin", tmp_path / "hill.py"]
    result = cli(*words)
    assert result.exit_code == 1
    assert result.stdout.startswith("hill fails")
    assert "Φ must curve upwards" in result.stdout
    assert max(map(len, result.stdout.splitlines())) <= 80
    checks = {each["check"]: each for each in json.loads(cli(*words, "--json").stdout)["checks"]}
    first, second = (checks["convexity"]["inputs"][name][0] for name in ("first", "second"))
    assert first != second
    assert checks["gradient_matches_derived"]["detail"] == "derived, not supplied"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["tsalis"], "Unknown plugin 'tsalis'. Did you mean 'tsallis'?"),
        (["tsallis(alpa=1)"], "Did you mean 'alpha'?"),
        (["aa", "--family", "rules"], "Did you mean 'rule'?"),
    ],
)
def test_bad_input_exits_2(cli, words, message):
    result = cli("check", *words)
    assert result.exit_code == 2
    assert message in result.stderr


def test_pytest_parameters_pass_fail_and_skip():
    class Linear(mm.ProbabilityLoss):
        def value(self, probabilities):
            return 1 - probabilities

    checks = {each.id: each.values[0] for each in mm.testing.pytest_parameters(Linear)}
    checks["loss-linear-scores_each_forecast_alone"]()
    with pytest.raises(pytest.fail.Exception, match=r"(?s)truth must score best.*truth = \["):
        checks["loss-linear-propriety"]()
    with pytest.raises(pytest.skip.Exception, match="not registered"):
        checks["loss-linear-spec_round_trips"]()


def test_checking_does_not_need_pytest():
    script = "import sys, marketmix as mm; mm.testing.check('brier'); exit('pytest' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_reference_lists_every_check():
    page = (Path(__file__).parents[2] / "docs/plugin-reference.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| ([a-z, ]+) \| `(\w+)` \|", page, re.MULTILINE)
    listed = {
        (family, name)
        for families, name in rows
        for family in (CHECKS if families == "all" else families.split(", "))
    }
    assert listed == {(family, each.__name__) for family in CHECKS for each in CHECKS[family]}
