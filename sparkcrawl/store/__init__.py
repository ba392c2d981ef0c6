"""A crawl's storage: the commit log, and the tables whose files its commits name."""
