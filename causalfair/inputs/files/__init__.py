"""Tables and text as people save them."""
