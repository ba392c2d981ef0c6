"""Gives each URL one spelling, and applies the rules that turn some away."""
