"""The generalised aggregating algorithm, of which Bayes's rule and Vovk's algorithm are cases.

Start with `step`, which is the paper's three equations. `general` runs them on any round, with
the help of `underflow`, and `slices` keeps the bound when rounds overlap.
`recipes` names the rules, and `guard` lends the bound to any other.
"""
