"""Who supplies each library and symbol that a binary needs."""
