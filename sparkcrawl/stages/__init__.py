"""The stages of a round. Each file has its pure transforms first, and then reads and commits."""
