"""What users hand over, checked and encoded once: files, tables, graphs and fitted models."""
