"""GPU vendors: their architectures, libraries and variants."""
