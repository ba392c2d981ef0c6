"""Errors that a user is meant to read. Each message is one line and names its cause."""


class CrawlError(Exception):
    """A step failed. The last commit stands."""

    exit_status = 1


class InputError(CrawlError):
    """Bad usage, settings or input. Nothing was changed."""

    exit_status = 2


class CrawlBusyError(CrawlError):
    """Another writer holds the crawl."""

    exit_status = 3


class StorageError(CrawlError):
    """The crawl's folder cannot be read or written, or is damaged."""


def damaged(path: str) -> StorageError:
    """The error for a missing or damaged file.

    It says to move the file away, since rollback goes by sizes and may not see the damage.
    """
    remedy = "restore it, or move it away and use `sparkcrawl rollback`"
    return StorageError(f"{path} is missing or damaged: {remedy}")
