"""Facts that age: the tables in data/, platform policies and project profiles."""
