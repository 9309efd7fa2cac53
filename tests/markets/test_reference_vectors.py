import json

import numpy as np
import pytest

import marketmix as mm


def market_for(row):
    state, parameters, operation = row["state"], row["parameters"], row["operation"]
    fee = operation.get("fee", 0.0)
    if "prices" in state:
        return mm.Market(len(state["prices"]), prices=state["prices"], subsidy=operation["funding"])
    if "pool" in state:
        pool = np.array(state["pool"], float)
        weights = np.array(parameters.get("weights", np.full(len(pool), 1 / len(pool))))
        maker = mm.entropies.Product(weights)
        return mm.Market(len(pool), maker, np.prod(pool**weights), shares=-pool, fee=fee)
    names = {"lmsr": "shannon", "ls_lmsr": f"ls_lmsr(alpha={parameters.get('alpha')})"}
    maker = names.get(row["maker"], row["maker"])
    return mm.Market(len(state["q"]), maker, parameters.get("b"), shares=state["q"], fee=fee)


def answer(market, asked):
    outcomes = asked.get("outcomes", [None])
    event = outcomes[0] if len(outcomes) == 1 else outcomes
    return {
        "potential": lambda: market.potential,
        "cost": lambda: market.cost(asked["bundle"]),
        "price": lambda: market.prices[asked["outcome"]],
        "prices": lambda: market.prices,
        "shares_for_spend": lambda: market.shares_for(event, asked["amount"]),
        "sale_proceeds": lambda: -market.sell(event, asked["shares"]),
        "spend_to_price": lambda: market.trade_to(asked["outcome"], asked["target"]),
        "shares_to_price": lambda: market.shares_to(asked["outcome"], asked["target"]),
        "liquidity_for_funding": lambda: market.liquidity,
    }[asked["type"]]()


def test_every_worked_example_from_other_makers_is_reproduced(reference):
    rows = json.loads((reference / "reference" / "market_vectors.json").read_text())
    assert len(rows) > 80
    for row in rows:
        got = answer(market_for(row), row["operation"])
        allowed = row["tolerance"]["abs"] + row["tolerance"]["rel"] * np.abs(row["expected"])
        assert np.all(np.abs(got - np.array(row["expected"])) <= allowed), row["id"]
        exact = np.array(row["recomputed"], float)
        assert got == pytest.approx(exact, rel=1e-9, abs=0), row["id"]
