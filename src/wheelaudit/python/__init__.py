"""The package's Python: its modules, imports and entry points."""
