"""Test environments, the import probe, and the diagnosis of what it saw."""
