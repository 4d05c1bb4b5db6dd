"""Train and evaluate models, and keep the record in run folders."""
