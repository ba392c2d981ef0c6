"""The logic of the commands. `Crawl` declares each of them, and calls it here."""
