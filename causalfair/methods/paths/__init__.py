"""Whether a mean under an assignment of groups to paths is identified, and its estimate."""
