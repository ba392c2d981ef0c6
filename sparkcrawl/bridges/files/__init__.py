"""Reads seed lists, domain lists and host metadata, in the forms in which people save them."""
