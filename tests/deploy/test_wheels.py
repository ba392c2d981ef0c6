"""Nobody who installs sparkcrawl needs a compiler."""

import os
import subprocess
import sys

import pytest

from tests.integration.deploy.software import dependencies, project
from tests.support.installs import uv_pip

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("wheels")]

PYTHONS = ["3.11", "3.12", "3.13", "3.14"]
# Each is uv's name for a platform, and the version of macOS.
PLATFORMS = {
    "linux-x86_64": ("x86_64-manylinux_2_28", ""),
    "linux-arm64": ("aarch64-manylinux_2_28", ""),
    "macos13-intel": ("x86_64-apple-darwin", "13.0"),
    "macos13-arm64": ("aarch64-apple-darwin", "13.0"),
    "macos26-intel": ("x86_64-apple-darwin", "26.0"),
    "macos26-arm64": ("aarch64-apple-darwin", "26.0"),
}
# tdigest needs accumulation-tree, which comes only as C source, as docs/metrics.md warns.
EXEMPT_EXTRAS = {"tdigest", "notebooks", "test", "lint"}


def requirements():
    """All but pyspark, which is pure Python and comes as 450 MB of source."""
    extras = project()["optional-dependencies"]
    optional = [each for name in extras if name not in EXEMPT_EXTRAS for each in extras[name]]
    return [each for each in [*dependencies(), *optional] if not each.startswith("pyspark")]


def resolve(wanted, platform, python, *options):
    target, macos = PLATFORMS[platform]
    uv = [*uv_pip(), "compile", "-", "--python", sys.executable]
    where = ["--python-platform", target, "--python-version", python]
    result = subprocess.run(
        [*uv, *where, "--no-header", "--no-annotate", *options],
        input="\n".join(wanted),
        env=os.environ | ({"MACOSX_DEPLOYMENT_TARGET": macos} if macos else {}),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("platform", PLATFORMS)
def test_every_release_that_pip_would_pick_has_a_wheel(platform, python):
    # Held to wheels from the start, uv would fall back to an older release. pip compiles instead.
    picked = resolve(requirements(), platform, python)
    assert picked
    # The first call has cached what the index says.
    assert resolve(picked, platform, python, "--only-binary", ":all:", "--offline") == picked
