"""Datasets: the store, the releases that fill it, and the batches that models read."""
