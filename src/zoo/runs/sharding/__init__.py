"""Strategies that split a model's weights or optimiser state between devices."""
