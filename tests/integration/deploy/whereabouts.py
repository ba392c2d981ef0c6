"""A `parse.function` that records who runs it, and where."""

import os
import pwd
import sys

import sparkcrawl


def fields(_page):
    return {
        "user": f"{os.getuid()}:{os.getgid()} {pwd.getpwuid(os.getuid()).pw_name}",
        "pod": os.environ.get("SPARK_EXECUTOR_POD_NAME"),
        "python": sys.executable,
        "code": sparkcrawl.__file__,
    }
