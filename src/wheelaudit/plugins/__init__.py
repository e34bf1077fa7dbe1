"""Entry points for build tools."""
