"""One package for each family of questions. None imports another."""
