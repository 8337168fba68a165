"""Filters, a module per family: each gives every pair a score, which is compared with a threshold."""
