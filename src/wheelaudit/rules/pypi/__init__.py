"""Kept out of the modules that the engine loads on start, since its libraries are slow to import."""
