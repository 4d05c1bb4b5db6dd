"""Show the results of runs."""
