"""Interpreters, installers and the cache: where a package is installed."""
