"""Reading packages in one pass."""
