"""`Scenario`: which makers meet which traders, checked before anything runs."""

import itertools
import math
import reprlib
import tomllib
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from importlib import resources
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import attrs
import numpy as np

from marketmix._atomic import FilePath
from marketmix._contracts.amounts import positive, scale
from marketmix._contracts.trader import Trader
from marketmix._errors import MarketmixError, unknown
from marketmix._markets.opening import Maker
from marketmix._plugins import resolve

DEMO = "demo"
MOST_TRADERS = 100_000
_LARGEST_FILE = 1_000_000
_SHIPPED = resources.files(__package__) / "scenarios"


class _Unchanged:
    def __repr__(self) -> str:
        return "unchanged"


# The default of a key that is to stay as it is. None will not do, as it clears some keys.
UNCHANGED: Any = _Unchanged()


def whole(given: Any, what: str, most: int, least: int = 1) -> int:
    """A whole number in a range."""
    if isinstance(given, bool) or not (isinstance(given, Integral) and least <= int(given) <= most):
        raise MarketmixError(
            f"{what} must be a whole number from {least} to {most:,}, not {reprlib.repr(given)}."
        )
    return int(given)


def _of_type(given: Any, what: str, kind: type) -> Any:
    if not isinstance(given, kind):
        needed = "true or false" if kind is bool else "text"
        raise MarketmixError(f"{what} must be {needed}, not {reprlib.repr(given)}.")
    return given


def _each(given: Any, what: str, convert: Any) -> tuple[Any, ...]:
    """One item or a list of them, converted."""
    items = list(given) if isinstance(given, list | tuple | range | np.ndarray) else [given]
    if not 0 < len(items) <= 1000:
        raise MarketmixError(f"{what} must list 1 to 1,000 items, not {len(items):,}.")
    return tuple(convert(item, what) for item in items)


def _key(default: Any, check: Any, **limits: Any) -> Any:
    """A field that `check(value, key, **limits)` converts. None passes if it is the default."""

    def convert(value: Any, field: Any) -> Any:
        return None if value is None and default is None else check(value, field.name, **limits)

    return attrs.field(default=default, converter=attrs.Converter(convert, takes_field=True))


def from_keys(kind: Any, keys: Mapping[str, Any], what: str) -> Any:
    """An instance of an attrs class, unless a key is not among its fields."""
    for key in keys:
        if key not in attrs.fields_dict(kind):
            raise unknown(what, key, attrs.fields_dict(kind))
    return kind(**keys)


def _trader(given: Any) -> Any:
    return resolve(given, "trader")


def _budget(given: Any) -> float:
    is_endless = isinstance(given, float) and given == math.inf
    return math.inf if is_endless else positive(given, "cash", zero=True)


@attrs.frozen(kw_only=True)
class Group:
    """Traders of one kind in a `Scenario`, which makes one from each entry of its `traders`.

    Attributes
    ----------
    kind
        The trader.
    count
        How many there are. None means one, or with `experts` one for each expert.
    cash
        Each one's budget, which for most traders is 100 by default. Infinity is no budget.
    experts
        Whether there is one for each expert in the forecast table.
    name
        The group's label in the results, if it is not the trader's name.

    Examples
    --------
    >>> (group,) = Scenario(traders=[{"kind": "noise", "count": 3}]).groups
    >>> group.kind, group.count, group.cash
    (noise(size=5), 3, 100.0)
    """

    kind: Trader = attrs.field(converter=_trader)
    count: int | None = _key(None, whole, most=MOST_TRADERS)
    cash: float = attrs.field(
        default=attrs.Factory(lambda group: group.kind.default_cash, takes_self=True),
        converter=_budget,
    )
    experts: bool = _key(False, _of_type, kind=bool)
    name: str | None = _key(None, _of_type, kind=str)


def _group(given: Any, what: str) -> Group:
    if isinstance(given, Group):
        return given
    keys = given if isinstance(given, Mapping) else {"kind": given}
    if "kind" not in keys and set(keys) <= set(attrs.fields_dict(Group)):
        raise MarketmixError(f'Each entry of {what} needs a kind, such as kind = "noise".')
    group: Group = from_keys(Group, keys, "trader key")
    if group.experts and group.count is not None:
        raise MarketmixError("With experts = true the table sets the count, so do not give one.")
    return group


def _subsidies(given: Any) -> tuple[float, ...] | None:
    return None if given is None else _each(given, "subsidy", scale)


def _fees(given: Any, what: str) -> float | tuple[float, ...]:
    fees: tuple[float, ...] = _each(given, what, partial(positive, below=1, zero=True))
    return fees if len(fees) > 1 else fees[0]


def _maker(given: Any, what: str) -> Any:
    return resolve(given, "entropy", "maker")


@attrs.frozen(kw_only=True, eq=False)
class Scenario:
    """Which makers meet which traders in a simulation. The arguments are a scenario file's keys.

    The markets are invented from `outcomes` and `truth`, or taken from `forecasts` or `trades`.

    Parameters
    ----------
    title
        A line to print with the result.
    makers
        One or several entropies or cost functions, or their specs.
    subsidy
        Each market's worst-case loss, 100 by default. With a list, every maker is tried at each.
    liquidity
        In place of `subsidy`, each market's liquidity b, or a list of them.
    target
        A price error. The result names the smallest subsidy that meets it.
    fee, tick, prices
        As for a `Market`. With a list of fees, the result names the one that breaks even.
    traders
        A list of traders, specs, or mappings with the fields of a `Group`. The default is five each
        of `bayesian`, `kelly` and `noise`, or with `forecasts` a `kelly` for each expert.
    turns
        How many turns each trader has in each market.
    runs, seed
        How many independent repeats there are, and the seed of their random numbers.
    outcomes
        The outcomes' labels, or their count. The default is two, or as many as `truth` has.
    truth
        The true probabilities at the opening. Without them, each market draws its own.
    concentration
        The parameter of the Dirichlet distribution that draws the truth, and is the traders' prior.
    markets
        How many markets follow one another in a run, with wealth carried along. The default is one.
    news
        How much evidence of the winner arrives while a market is open, moving the truth. At 0 the
        truth is fixed, and at 3 it usually ends near certainty.
    shocks
        The news comes in this many equal lumps at random times, and not steadily.
    trades
        A log of real trades to replay in place of traders: a frame, a path, or what `read_trades`
        returns. If it has several markets, `truth` and `prices` may be given by market.
    forecasts
        A table of probabilities, as `Forecasts`, a frame, a path or "demo". Each round is a market.
    delay, sequential
        When that table's outcomes become known, as for `replay`.
    schema
        How to read that table or log, as for `read_forecasts`.

    Examples
    --------
    >>> scenario = Scenario(makers=["shannon"], traders=[{"kind": "kelly", "count": 5}, "noise"])
    >>> scenario.labels
    ('kelly', 'noise')
    >>> scenario.replace(runs=50).runs
    50
    """

    title: str = _key("", _of_type, kind=str)
    makers: tuple[Maker, ...] = _key(("shannon", "quadratic"), partial(_each, convert=_maker))
    liquidity: tuple[float, ...] | None = _key(None, partial(_each, convert=scale))
    subsidy: tuple[float, ...] | None = attrs.field(
        default=attrs.Factory(lambda self: None if self.liquidity else (100.0,), takes_self=True),
        converter=_subsidies,
    )
    target: float | None = _key(None, positive, below=1)
    fee: float | tuple[float, ...] = _key(0.0, _fees)
    tick: float | None = _key(None, scale)
    prices: Any = None
    traders: tuple[Group, ...] | None = _key(None, partial(_each, convert=_group))
    turns: int = _key(10, whole, most=10**9)
    runs: int = _key(200, whole, most=10**7)
    seed: int = _key(0, whole, most=2**63 - 1, least=0)
    # An invented world...
    outcomes: int | list[Hashable] | None = None
    truth: Any = None
    concentration: float = _key(1.0, scale)
    markets: int | None = _key(None, whole, most=10**7)
    news: float = _key(0.0, positive, below=1000, zero=True)
    shocks: int | None = _key(None, whole, most=10**6, least=0)
    # ...or a real one.
    trades: Any = None
    forecasts: Any = None
    delay: Any = None
    sequential: bool = _key(False, _of_type, kind=bool)
    schema: Any = None

    def __attrs_post_init__(self) -> None:
        has_table, fields = self.forecasts is not None, attrs.fields_dict(Scenario)
        barred = {}  # keys that must keep their defaults, by the reason
        if has_table:
            barred["with forecasts"] = ["outcomes", "truth", "markets", "news", "trades"]
        else:
            barred["without forecasts"] = ["delay", "sequential"] + ["schema"] * (
                self.trades is None
            )
        if self.trades is not None:
            barred["with trades"] = ["traders", "markets", "news", "target"]
        if self.shocks and not self.news:
            barred["without news"] = ["shocks"]
        for reason, keys in barred.items():
            for key in keys:
                value, default = getattr(self, key), fields[key].default
                # A key whose default is None may hold an array, which `!=` would not compare.
                is_given = value is not None if default is None else value != default
                if is_given:
                    raise MarketmixError(f"{key} has no meaning {reason}.")
        if (self.subsidy is None) == (self.liquidity is None):
            raise MarketmixError("Give either a subsidy or a liquidity.")
        if sum(group.experts for group in self.groups) != has_table:
            raise MarketmixError(
                "With forecasts, exactly one entry of traders must have experts = true; "
                "without forecasts, none may."
            )

    @property
    def fees(self) -> tuple[float, ...]:
        """Each fee that is tried."""
        return self.fee if isinstance(self.fee, tuple) else (self.fee,)

    @property
    def groups(self) -> tuple[Group, ...]:
        """The traders, or if none are given the usual ones."""
        if self.traders is not None:
            return self.traders
        if self.forecasts is not None:
            return (Group(kind="kelly", experts=True),)
        return tuple(Group(kind=kind, count=5) for kind in ("bayesian", "kelly", "noise"))

    @property
    def labels(self) -> tuple[str, ...]:
        """A distinct name for each group of traders."""
        names = [group.name or group.kind.name for group in self.groups]
        counts = Counter(names)
        return tuple(
            name if counts[name] == 1 else f"{name} #{number}"
            for number, name in enumerate(names, 1)
        )

    def replace(
        self,
        *,
        title: str = UNCHANGED,
        makers: str | Maker | Sequence[str | Maker] = UNCHANGED,
        subsidy: float | Sequence[float] = UNCHANGED,
        target: float | None = UNCHANGED,
        fee: float | Sequence[float] = UNCHANGED,
        liquidity: float | Sequence[float] | None = UNCHANGED,
        tick: float | None = UNCHANGED,
        prices: Any = UNCHANGED,
        traders: Sequence[str | Trader | Mapping[str, Any]] | None = UNCHANGED,
        turns: int = UNCHANGED,
        runs: int = UNCHANGED,
        seed: int = UNCHANGED,
        outcomes: int | Sequence[Hashable] | None = UNCHANGED,
        truth: Any = UNCHANGED,
        concentration: float = UNCHANGED,
        markets: int | None = UNCHANGED,
        news: float = UNCHANGED,
        shocks: int | None = UNCHANGED,
        trades: Any = UNCHANGED,
        forecasts: Any = UNCHANGED,
        delay: Any = UNCHANGED,
        sequential: bool = UNCHANGED,
        schema: Any = UNCHANGED,
    ) -> Self:
        """The same scenario with some keys changed.

        Parameters
        ----------
        title, makers, subsidy, liquidity, target, fee, tick, prices, traders, turns, runs, seed
            New values, as for `Scenario`. A key that is left out keeps its value.
        outcomes, truth, concentration, markets, news, shocks, trades, forecasts, delay, sequential
            Likewise, for the keys that describe the markets.
        schema
            Likewise, for how the forecasts are read.
        """
        keys = stated_keys(locals())
        for size, other in itertools.permutations(("subsidy", "liquidity")):
            if keys.get(size) is not None:
                keys.setdefault(other, None)
        return attrs.evolve(self, **keys)

    @classmethod
    def shipped(cls) -> list[str]:
        """The names of the scenarios that come with marketmix."""
        return sorted(file.name.removesuffix(".toml") for file in _SHIPPED.iterdir())

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a scenario from a TOML file. An unknown key is refused.

        Parameters
        ----------
        path
            The file, or the name of a shipped scenario.
        """
        file = Path(path)
        is_shipped = str(path) in cls.shipped() and not file.is_file()
        try:
            with (_SHIPPED / f"{path}.toml" if is_shipped else file).open("rb") as stream:
                content = stream.read(_LARGEST_FILE + 1)
            if len(content) > _LARGEST_FILE:
                raise MarketmixError(f"A scenario may have at most {_LARGEST_FILE:,} bytes.")
            keys = tomllib.loads(content.decode("utf-8-sig"))
            for key in ("forecasts", "trades"):
                if isinstance(table := keys.get(key), str) and table != DEMO:
                    keys[key] = (file.parent / table).resolve()
            if str(keys.get("schema")).endswith(".toml"):
                keys["schema"] = (file.parent / keys["schema"]).resolve()
            scenario: Self = from_keys(cls, keys, "scenario key")
        except OSError as error:
            raise MarketmixError(
                f"Cannot read {path}: {error.strerror or error}. "
                f"The shipped scenarios are {', '.join(cls.shipped())}."
            ) from None
        except MarketmixError as error:
            raise MarketmixError(f"{path}: {error}") from None
        except (ValueError, RecursionError) as error:
            raise MarketmixError(f"{path} is not a valid TOML scenario: {error}.") from None
        return scenario


def stated_keys(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The scenario keys that were given a value, among a function's arguments."""
    keys = attrs.fields_dict(Scenario)
    return {key: arguments[key] for key in keys if arguments[key] is not UNCHANGED}
