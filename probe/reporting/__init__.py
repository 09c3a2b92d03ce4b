"""Findings, plots and the HTML report, all derived from result tables."""
