"""The published baselines, one file per paper, and the controls."""
