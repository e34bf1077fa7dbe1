"""The words for what linking and the probe found: each cause, and its fix."""
