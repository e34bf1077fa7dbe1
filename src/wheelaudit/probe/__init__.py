"""Importing an installed package, and observing what happens."""
