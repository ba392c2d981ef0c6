"""Implements the HTTP client, with its limits and its guard against private addresses."""
