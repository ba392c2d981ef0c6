"""Hands URLs to URLFrontier, the frontier service that StormCrawler uses."""
