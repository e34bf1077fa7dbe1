"""Small tools that know nothing of packages."""
