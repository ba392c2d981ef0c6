"""A small web on loopback, to crawl without touching the real one, and the demo's crawl."""
