"""WARC files: `writing` makes them, and `files`, `records` and `captures` read them."""
