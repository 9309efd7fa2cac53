import subprocess
import sys

import numpy as np

import marketmix as mm
from marketmix._io.demo import forecast


def test_forecasters_use_only_the_past():
    days = np.datetime64("2012-01-01") + np.arange(400)
    weather = np.random.default_rng(0).integers(3, size=400)
    before = forecast(days, weather)
    for day in (0, 1, 45, 390):
        after = forecast(days, np.concatenate([weather[:day], (weather[day:] + 1) % 3]))
        for name in before:
            assert (after[name][: day + 1] == before[name][: day + 1]).all()
            assert (after[name] != before[name]).any()


def test_demo_is_seattles_rain_and_has_no_zeros():
    demo = mm.demo_forecasts()
    # The first days of 2012 had 0, 10.9 and 0.8 mm.
    first = [demo.space.decode(code) for code in demo.observed[:3]]
    assert first == ["dry", "heavy rain", "light rain"]
    assert demo.is_dense
    assert demo.values.min() > 0
    assert "NOAA" in demo.notes[0]
    assert mm.replay(demo, rule="aa", loss="log").bound is not None


def test_demo_needs_no_polars():
    code = "import sys, marketmix; marketmix.demo_forecasts(); sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
