"""Ranges for what the data cannot give: unseen outcomes, thinned groups, and groups known only as probabilities."""
