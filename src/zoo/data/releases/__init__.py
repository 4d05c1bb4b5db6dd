"""Readers for the files that the papers' authors published."""
