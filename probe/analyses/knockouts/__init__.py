"""Knock-outs: score a model without some of its parts, beside controls."""
