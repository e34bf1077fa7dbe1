"""Size trees, differences and reproducibility."""
