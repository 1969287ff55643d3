"""Results as people read them: a summary in the terminal, and one HTML page."""
