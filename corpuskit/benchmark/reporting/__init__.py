"""Presentation of benchmark results: tables for the terminal, and the HTML report."""
