"""A model zoo for video comment generation."""

__version__ = "0.3.0"
