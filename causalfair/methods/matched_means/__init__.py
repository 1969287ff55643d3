"""Who is matched with whom, and the means among them with their errors."""
