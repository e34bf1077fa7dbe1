"""The torch operators that the package registers."""
