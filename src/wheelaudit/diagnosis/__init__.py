"""Turns what the probe recorded into facts. It gives no severity and no wording: rules add both."""
