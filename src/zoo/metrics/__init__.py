"""Metrics and scoring rules."""
