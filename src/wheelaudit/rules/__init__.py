"""Rules are pure functions from facts to findings; one module per family."""
