"""Reads and writes Apache Nutch's databases, and translates its settings, without its jar."""
