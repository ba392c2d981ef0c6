"""Extracts a response's text, links and signals."""
