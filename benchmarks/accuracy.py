"""`auto` on real forecasts, with its constants chosen on all sources but the one being scored.

    MARKETMIX_REFERENCE_DIR=folder uv run python -m benchmarks.accuracy

The data is not shipped. docs/accuracy.md names its sources.
"""

import itertools
import os
from pathlib import Path

import attrs
import numpy as np

import marketmix as mm
from marketmix.rules._auto import Design

GRID = {
    "reach": (2.0, 4.0, 8.0),
    "trim": (0.2, 0.5),
    "power": (2, 3, 4),
    "patience": (30.0, 100.0, 300.0),
    "without": (None, *range(6)),
}
PUBLISHED = {"benchmark": "benchmark"}
HUBS_OWN = {"exclude": "FluSight-*", "benchmark": "FluSight-ensemble"}
# Each file, with its source and how to read it.
FILES = {
    "panels/flusight_2022_23_quantiles.csv.gz": ("CDC", PUBLISHED),
    "panels/flusight_2023_24_quantiles.csv.gz": ("CDC", PUBLISHED),
    "panels/flusight_2023_24_trends.csv.gz": ("CDC", PUBLISHED),
    "panels/covid_us_quantiles.csv.gz": ("CDC", PUBLISHED),
    "panels/covid_uk_crowd_quantiles.csv.gz": ("Epiforecasts", PUBLISHED),
    "panels/prices_de.csv.gz": ("epftoolbox", PUBLISHED),
    "panels/temperature_pnw.csv.gz": ("ensembleBMA", {}),
    "panels/m3_monthly.csv.gz": ("M3", PUBLISHED),
    "panels/electricity_uk.csv.gz": ("ForecastComb", {}),
    "panels/football_europe.csv.gz": ("football-data", PUBLISHED),
    "panels/baseball.csv.gz": ("FiveThirtyEight", {}),
    "panels/rain_niamey.csv.gz": ("Dimitriadis", {}),
    "data/flares/solar_flares_2016_2017.csv.gz": ("Leka and Park", {}),
    "data/fivethirtyeight/nba_2019_2021.csv.gz": ("FiveThirtyEight", {}),
    "data/tennis/tennis_2004_2007.csv.gz": ("tennis-data", {}),
    "data/football/football_2005_2009.csv.gz": ("football-data", {}),
    "data/crowd/spf_gdp_decline_1969_2019.csv": ("Philadelphia Fed", {}),
    "data/flusight/flu_2024_25_pmf_h1.csv.gz": ("CDC", HUBS_OWN),
    "data/flusight/flu_2024_25_pmf_h3.csv.gz": ("CDC", HUBS_OWN),
    "data/flusight/flu_2024_25_quantile_h1.csv.gz": ("CDC", HUBS_OWN),
    "reference/opera/experts.csv": ("EDF", {}),
}


@attrs.frozen
class Variant(Design):
    """A design that may lack one of its members."""

    without: int | None = None

    def _members(self, game):
        return [each for at, each in enumerate(super()._members(game)) if at != self.without]


def ratios(path, options, rules):
    """Mean loss over the trimmed mean's: for each rule, the average, and any published ensemble."""
    forecasts = mm.read_forecasts(path, **options)
    # The rivals would be ruined by zeros. `auto` needs no floor, and gets none.
    board = mm.compare(forecasts, ["trimmed"], "log(floor=0.0001)" if forecasts.outcomes else None)
    trimmed = board["trimmed"].losses
    published = board.boards[0].references[-1].losses if forecasts.benchmarks else trimmed * np.nan
    scored = ~np.isnan(published if forecasts.benchmarks else trimmed)
    losses = [mm.replay(forecasts, rule).losses for rule in rules]
    losses += [board["average"].losses, published]
    return np.array(losses)[:, scored].mean(1) / trimmed[scored].mean()


def main():
    folder = Path(os.environ["MARKETMIX_REFERENCE_DIR"])
    designs = [
        Variant(**dict(zip(GRID, each, strict=True))) for each in itertools.product(*GRID.values())
    ]
    table = np.array([ratios(folder / file, how, designs) for file, (_, how) in FILES.items()])
    scores, average, published = table[:, :-2], table[:, -2], table[:, -1]
    sources = np.array([source for source, _ in FILES.values()])
    by_source = {source: np.log(scores[sources == source]).mean(0) for source in sources}
    overall = sum(by_source.values())
    chosen = [(overall - by_source[source]).argmin() for source in sources]
    columns = {
        "Left out": scores[np.arange(len(FILES)), chosen],
        "`auto`": scores[:, designs.index(Variant())],
        "Average": average,
        "Published": published,
    }
    print(f"| Forecasts | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for file, row in zip(FILES, np.transpose(list(columns.values())), strict=True):
        cells = ("" if np.isnan(ratio) else f"{ratio:.4f}" for ratio in row)
        print(f"| {Path(file).name.split('.')[0]} | {' | '.join(cells)} |")
    is_panel = np.array([file.startswith("panels") for file in FILES])
    for name in ("Left out", "`auto`"):
        ours, theirs = columns[name][is_panel], published[is_panel]
        print(
            f"{name}, on the panels: geometric mean {np.exp(np.log(ours).mean()):.4f}, worst "
            f"{ours.max():.4f}, beats {(ours < theirs).sum()} of {np.isfinite(theirs).sum()}"
        )
    print("Best on all sources:", attrs.asdict(designs[overall.argmin()]))


if __name__ == "__main__":
    main()
