"""Does the work of executors in plain Python: URLs, robots.txt, politeness, HTTP and parsing."""
