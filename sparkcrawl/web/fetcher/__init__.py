"""Runs a fetch task on an executor, from its fetch list to responses and parsed pages."""
