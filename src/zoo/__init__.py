"""A model zoo for video comment generation."""

__version__ = "0.1.0"
