"""`auto` on real forecasts that played no part in its design.

    MARKETMIX_REFERENCE_DIR=folder MARKETMIX_UNSEEN_DIR=other uv run python -m benchmarks.unseen

Each set has the default loss of its kind, and every set is reported. Either folder may be left out.

The data is not shipped. docs/accuracy.md credits it. The first folder has unseen/, with a table for
each panel and an index.csv that lists them. The second holds:

forecast_evaluation/
    From the wheel of forecast-evaluation 0.1.13 on PyPI: data/files/fer_forecasts.parquet and
    data/files/fer_outturns.parquet.
rsv-forecast-hub/
    github.com/CDCgov/rsv-forecast-hub at 07be3ef15552a34500fdfa732865835ea3ec9fba:
    model-output/*/2026-01-{03,10,17,24}-* and target-data/time-series.parquet.
2020-election-forecasts/
    github.com/wjakethompson/2020-election-forecasts: the files in forecasts/ that MODELS names, at
    01e97713bc75ab1a03597fb58e658fafcf3b5511, and results.csv, at
    c4c7ba34129788459c4523c88fe06b3106d9e932.
verification/
    The R package, as github.com/cran/verification has it at
    6b67e24d4faf73eb7e33d6e9779915c07091c130: data/pop.r.
"""

import os
import re
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import marketmix as mm

YARDSTICKS = ["trimmed", "average", "median", "mlpol"]
# One wild forecast ruins the trimmed mean here, which would flatter every other rule.
OVER_THE_MEDIAN = "respicast_covid_medians"
RSV_WEEKS = ["2026-01-03", "2026-01-10", "2026-01-17", "2026-01-24"]
# Those that the repository's script collects, less FiveThirtyEight, which `auto` has seen.
MODELS = [
    "decisiondeskhq",
    "economist",
    "electoralpolls",
    "jhk",
    "leantossup",
    "predicit",
    "princeton",
    "reed",
]
# Whether Biden won the states that results.csv leaves uncalled.
CALLED_LATE = {"AK": 0, "AZ": 1, "GA": 1, "NC": 0, "NV": 1, "PA": 1}


def bank_of_england(folder, variable, *, growth=True):
    """Quarterly forecasts, 0 to 12 quarters ahead, by the Bank's report and its models.

    Indices are rebased from time to time, so they become growth over four quarters. A forecast's
    base is on its own path, or else in the data of its vintage. The outcome is the first release,
    and only later vintages may use it.
    """

    def read(name):
        table = pl.read_parquet(folder / f"forecast_evaluation/data/files/fer_{name}.parquet")
        return table.filter(variable=variable).cast({"date": pl.Date, "vintage_date": pl.Date})

    def a_year_on(table, name, *keys):
        return table.select(pl.col("date").dt.offset_by("1y"), *keys, pl.col("value").alias(name))

    forecasts, outturns = read("forecasts"), read("outturns")
    if growth:
        vintage = ["date", "vintage_date"]
        released = a_year_on(outturns, "released", "vintage_date")
        own = a_year_on(forecasts, "own", "vintage_date", "source")
        forecasts = (
            forecasts.join(own, [*vintage, "source"], "left")
            .join(released, vintage, "left")
            .with_columns(value=100 * (pl.col("value") / pl.coalesce("own", "released") - 1))
        )
        outturns = outturns.join(released, vintage).with_columns(
            value=100 * (pl.col("value") / pl.col("released") - 1)
        )
    first = outturns.sort("vintage_date").unique("date", keep="first")
    table = (
        forecasts.filter(pl.col("forecast_horizon") >= 0)
        .join(first.select("date", observed="value", resolved="vintage_date"), "date")
        .sort("vintage_date", "date", "source")
        .select(
            "value",
            "observed",
            "resolved",
            round=pl.format("{} {}", "vintage_date", "date"),
            expert="source",
            time="vintage_date",
            horizon="forecast_horizon",
        )
    )
    return mm.read_forecasts(table, kind="numbers")


def rsv(folder, target):
    """Four weeks of the hub's quantiles, at every location and horizons 0 to 3.

    Forecasts are due on Wednesday night. As in the panels from the CDC's other hubs, the outcome is
    the first figure released eight days or more after the week ended, and is known from then on.
    """
    hub = folder / "rsv-forecast-hub"
    columns = [
        "reference_date",
        "target_end_date",
        "location",
        "horizon",
        "output_type_id",
        "value",
    ]
    tables = []
    for path in sorted(hub.glob("model-output/*/*")):
        if path.name[:10] in RSV_WEEKS and path.parent.name != "RSVHub-baseline":
            read = partial(pl.read_csv, infer_schema=False)
            table = (read if path.suffix == ".csv" else pl.read_parquet)(path).cast(pl.String)
            table = table.filter(target=target, output_type="quantile")
            tables.append(table.select(*columns, expert=pl.lit(path.parent.name)))
    week = ["location", "target_end_date"]
    outcomes = (
        pl.read_parquet(hub / "target-data/time-series.parquet")
        .filter(pl.col("as_of") >= pl.col("target_end_date") + pl.duration(days=8), target=target)
        .drop_nulls("observation")
        .sort("as_of")
        .unique(week, keep="first")
    )
    table = (
        pl.concat(tables)
        .with_columns(pl.col("target_end_date").str.to_date())
        .cast({"horizon": int, "output_type_id": float, "value": float})
        .filter(pl.col("horizon") >= 0)
        .join(outcomes, week)
        .sort("reference_date", "location", "horizon", "expert", "output_type_id")
        .select(
            "expert",
            "horizon",
            "value",
            round=pl.format("{} {} {}", "reference_date", "location", "horizon"),
            quantile="output_type_id",
            observed="observation",
            unit="location",
            time=pl.col("reference_date").str.to_datetime() - pl.duration(days=2, hours=1),
            resolved=pl.col("as_of").cast(pl.Datetime) + pl.duration(hours=18),
        )
    )
    return mm.read_forecasts(table, benchmark="RSVHub-ensemble")


def election(folder):
    """The chance that Biden wins each state and DC. All share a time, so nothing can be learnt.

    Districts are left out, because the source fills in some with their state's forecast.
    """

    def read(name, column):
        table = pl.read_csv(folder / f"2020-election-forecasts/{name}.csv", null_values="NA")
        return dict(table["state_abbr", column].rows())

    won = read("results", "biden_win") | CALLED_LATE
    states = sorted(state for state in won if "-" not in state)
    chances = {model: read(f"forecasts/{model}", "biden") for model in MODELS}
    return mm.Forecasts(
        {model: [chances[model][state] for state in states] for model in MODELS},
        [won[state] for state in states],
        time=np.zeros(len(states)),
    )


def tampere(folder):
    """The chance of over 0.2 mm of rain on each day of 2003, from one and two days before.

    A day may not be over when the next is forecast, so its outcome is used from the day after that.
    """
    text = (folder / "verification/data/pop.r").read_text().replace("NA", "nan")
    rain, dry_24, dry_48 = (
        np.array(re.search(rf"\b{name} = c\((.*?)\)", text, re.DOTALL)[1].split(","), float)
        for name in ("obs", "p24_cat0", "p48_cat0")
    )
    days = np.flatnonzero(~np.isnan(rain) & ~np.isnan(np.fmin(dry_24, dry_48)))
    return mm.Forecasts(
        {"24 hours": 1 - dry_24[days], "48 hours": 1 - dry_48[days]},
        (rain[days] > 0.2).astype(int),
        time=days,
        resolved=days + 1,
    )


SETS = {
    "UK inflation": partial(bank_of_england, variable="cpisa"),
    "UK GDP growth": partial(bank_of_england, variable="gdpkp"),
    "UK wage growth": partial(bank_of_england, variable="aweagg"),
    "UK unemployment": partial(bank_of_england, variable="unemp", growth=False),
    "US RSV admissions": partial(rsv, target="wk inc rsv hosp"),
    "US RSV emergency visits": partial(rsv, target="wk inc rsv prop ed visits"),
    "US election of 2020": election,
    "Rain in Tampere": tampere,
}


def relative_losses(forecasts):
    """The rounds scored, and losses over the trimmed mean's: `auto`'s and the other yardsticks'.

    Last comes `auto`'s loss over any published ensemble's, on the rounds that it has.
    """
    # The yardsticks would be ruined by zeros. `auto` needs no floor, and gets none.
    loss = "log(floor=0.0001)" if forecasts.kind == "probabilities" else None
    board, auto = mm.compare(forecasts, YARDSTICKS, loss), mm.replay(forecasts)
    trimmed, *others = (board[rule].mean_loss for rule in YARDSTICKS)
    against_published = np.nan
    if forecasts.benchmarks:
        published = board.boards[0].references[-1].losses
        against_published = auto.losses[~np.isnan(published)].mean() / np.nanmean(published)
    return auto.resolved_rounds, [*np.divide([auto.mean_loss, *others], trimmed), against_published]


def print_row(*cells, ratios):
    ratios = ["" if np.isnan(x) else "over 100" if x > 100 else f"{x:.3f}" for x in ratios]
    print(f"| {' | '.join([*cells, *ratios])} |")


def panels(*kinds):
    """The name and forecasts of each panel of these kinds. `benchmark` is a published ensemble."""
    folder = Path(os.environ["MARKETMIX_REFERENCE_DIR"]) / "unseen"
    for name, kind in pl.read_csv(folder / "index.csv").select("panel", "kind").rows():
        if kind in kinds:
            path = folder / f"{name}.csv.gz"
            experts = pl.read_csv(path, columns=["expert"], infer_schema=False)["expert"]
            published = "benchmark" if (experts == "benchmark").any() else None
            yield name, mm.read_forecasts(path, benchmark=published)


def all_sets():
    if "MARKETMIX_REFERENCE_DIR" in os.environ:
        yield from panels("numbers", "probabilities", "quantiles")
    if "MARKETMIX_UNSEEN_DIR" in os.environ:
        for name, read in SETS.items():
            yield name, read(Path(os.environ["MARKETMIX_UNSEEN_DIR"]))


def main():
    print(
        "| Forecasts | Kind | Rounds | Experts | `auto` | Average | Median | `mlpol` | Published |"
        f"\n|---|---|{'--:|' * 7}"
    )
    rows = []
    for name, forecasts in all_sets():
        rounds, ratios = relative_losses(forecasts)
        if name == OVER_THE_MEDIAN:
            ratios[:-1] = np.divide(ratios[:-1], ratios[YARDSTICKS.index("median")])
        sizes = f"{rounds:,}", str(len(forecasts.experts))
        print_row(name, forecasts.kind, *sizes, ratios=ratios)
        rows.append(ratios)
    rules, against_published = np.array(rows)[:, :-1], np.array(rows)[:, -1]
    print_row("Geometric mean", "", "", "", ratios=np.exp(np.log(rules).mean(0)))
    print_row("Median", "", "", "", ratios=np.median(rules, 0))
    print_row("Worst", "", "", "", ratios=rules.max(0))
    print(f"\nSets on which each rule beat the trimmed mean: {(rules < 1 - 1e-9).sum(0)}")
    beaten, count = (against_published < 1).sum(), np.isfinite(against_published).sum()
    print(f"`auto` beat {beaten} of the {count} published ensembles.")


if __name__ == "__main__":
    main()
