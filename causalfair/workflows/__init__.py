"""What runs several analyses, and so lies above them."""
