"""The audit spec, and running every analysis that it allows."""
