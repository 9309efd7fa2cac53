"""What to look for in each plot, for a reader who is not a specialist."""

LOSS = (
    "Each line adds up how much more was lost than by simply averaging the experts. Below zero is "
    "better than the average. A line that keeps falling shows a steady advantage; one sudden drop "
    "may be luck. Broken lines are yardsticks, and a best expert is known only afterwards."
)
FORECAST = dict.fromkeys(
    ["numbers", "quantiles", "samples"],
    "The line is the combined forecast, made before each outcome was known, and the dots are what "
    "happened. About eight dots in ten should fall inside an 80% interval, and so on.",
)
FORECAST["probabilities"] = (
    "The line is the chance that the combined forecast gave, and the dots show whether it "
    "happened, or how often in a stretch of rounds. The dots should scatter around the line."
)
LOSS_AGAIN = "The same, under another loss. A lead that holds under both is more convincing."
REGRET = (
    "How far each rule is behind the expert who has beaten it by most, on that expert's rounds. A "
    "level line is keeping up, or that expert has stopped; one below zero is ahead of every "
    "expert. If a rule has a bound, a dashed line of its colour marks how far it could ever fall; "
    "a bound far above the lines is given in the legend."
)
WEIGHTS = (
    "How much the rule relied on each expert as it learnt. Look for experts who gain weight and "
    "keep it, and for times when the lead changes. An expert who gave no forecast has no weight in "
    "that round. Weights that can be negative, or need not add up to 1, are drawn as lines."
)
CALIBRATION = {
    "probabilities": (
        "Of the things given a 30% chance, about 30% should happen. Points on the diagonal can be "
        "taken at face value; above it the outcome happened more often than forecast, and below it "
        "less. Hollow points rest on few forecasts. Upright bars are 95% ranges, which are too "
        "short if rounds are related."
    ),
    "quantiles": (
        "The 0.9 quantile should be at or above the outcome 90% of the time, and so on for each "
        "level. Points below the diagonal mean that forecasts ran too low, and points above it too "
        "high. A line flatter than the diagonal means that the ranges were too narrow. If outcomes "
        "often equal a quantile, as zeros do, the diagonal should instead lie in the shaded band."
    ),
    "numbers": (
        "What was predicted, against what happened. The closer to the diagonal, the better. Where "
        "the cloud lies above it the predictions ran too low, and where below it too high."
    ),
}
CALIBRATION["samples"] = CALIBRATION["quantiles"]
PRICES = (
    "The price of each outcome after each trade, which can be read as the chance that the market "
    "gives it. Buying raises a price and selling lowers it. Larger triangles are larger trades."
)
DISTRIBUTION = (
    "Where the market expects the number to fall. The area of each bar is the price of that range, "
    "which can be read as its chance. The line marks the mean."
)
PROFITS = (
    "What running a market cost. Taller bars are more common results, and left of zero the maker "
    "lost money. The orange mark is the most that it can lose whatever the traders do, so nothing "
    "should lie to the left of it."
)
PRICE_ERRORS = (
    "How far prices are from the truth as trading goes on, averaged over runs. Lower is better. A "
    "line still falling at the right needed more trading; one that levels off has learnt what "
    "it can."
)
TRACKING = (
    "One run, turn by turn. Solid lines are prices, and dashed lines are the true chances, which "
    "the traders do not all see. A good market's prices stay close, and catch up soon after a jump."
)
FEES = (
    "What those who fund the maker gain or lose at each fee, on average. Where a line crosses "
    "zero, fees just pay for what better-informed traders take."
)
SWEEP = (
    "Accuracy at each subsidy. With too little, single trades throw the price about; with too "
    "much, traders cannot move it far enough. Look for the smallest subsidy that is low enough."
)
OVERLAY = (
    "The same forecasts, combined in ways that are worked out separately. Lines are one way's "
    "weights on the leading experts, and marks are the other ways'. Where they agree, every mark "
    "sits on the line of its colour."
)
DIFFERENCES = (
    "The largest gap in each round between figures that should be equal. Gaps far below one in a "
    "million (10⁻⁶) come from rounding. A real disagreement would rise towards the top."
)
