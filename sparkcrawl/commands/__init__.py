"""The commands that are not stages: each reads or changes a stored crawl."""
