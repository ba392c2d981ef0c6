"""The suite's core on the Spark versions that managed clusters run, and on our lower bounds."""

import subprocess

import pytest

from tests.deploy.submitting import succeeded, users_environment
from tests.integration.deploy import software
from tests.support.installs import ROOT

pytestmark = pytest.mark.integration

CORE = [
    "tests/store",
    "tests/stages",
    "tests/crawl/test_rounds.py",
    "tests/metrics",
    "tests/deploy/test_hadoop.py",
]
# With these, every dependency is at work.
LIBRARIES = ["tests/web", "tests/test_config.py", "tests/bridges"]


def passes(programs, tests, folder):
    command = [programs / "python", "-m", "pytest", "-q", "--tb=short", *tests]
    command += ["--basetemp", folder / "inner", "-p", "no:cacheprovider"]
    environment = users_environment(folder)
    succeeded(subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True))


@pytest.mark.parametrize("version", ["3.5", "4.0"])
def test_core_passes(version, tmp_path):
    passes(software.pyspark(version), CORE, tmp_path)


def test_the_lowest_version_of_every_dependency_is_enough(tmp_path):
    passes(software.lowest_versions(), [*CORE, *LIBRARIES], tmp_path)
