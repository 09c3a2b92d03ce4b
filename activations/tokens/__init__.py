"""Tokens, their character spans, and their alignment with regions."""
