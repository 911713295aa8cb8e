"""Splits, metrics, statistics, and validation of explanations."""
