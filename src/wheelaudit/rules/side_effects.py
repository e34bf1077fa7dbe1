"""What the import did beside importing."""
