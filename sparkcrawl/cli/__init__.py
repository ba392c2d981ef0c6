"""The command line, which is built from the declarations on `Crawl`'s methods."""
