"""Pairs generated from templates and a lexicon."""
