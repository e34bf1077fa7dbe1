"""Which releases of its requirements a package works with, held against those that it admits."""
