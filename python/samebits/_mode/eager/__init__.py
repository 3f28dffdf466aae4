"""Runs transformers' eager attention on our attention operators.

Its own steps sum over every key, hidden or not, so their bits depend on the padding. `interface`
hooks into transformers, `tracing` finds out what a model's own function computes, `fused` computes
that, and `deferred` stands in for attention weights that nobody has asked for.
"""
