"""Large real requests beside pip-compile: the same versions, and no slower when warm."""

import sys
import tempfile
from pathlib import Path

from common import ABISOLVE, PIP_COMPILE, pins, run

REQUESTS = {
    "jupyter": "jupyter",
    "boto3": "boto3\naiobotocore\ns3fs",
    "airflow": "-c constraints.txt\napache-airflow[postgres,celery]==2.10.5",
    "transformers": "transformers[torch]",
    "sdist-only": "hydra-core==1.3.2\ndocopt",
}
# Airflow publishes constraints from the day of each release. They are made here in the same way.
CONSTRAINTS = "apache-airflow[postgres,celery]==2.10.5", "--uploaded-prior-to=2025-02-11T00:00:00Z"


def compare(name, folder):
    if name == "airflow":
        (folder / "then.in").write_text(CONSTRAINTS[0])
        made = run(*PIP_COMPILE, "then.in", CONSTRAINTS[1], "-o", "constraints.txt", cwd=folder)
        assert made.code == 0, made.err
    (folder / "requirements.in").write_text(REQUESTS[name])
    seconds, locks = {}, {}
    for tool, command in (("abisolve", [*ABISOLVE, "lock"]), ("pip-compile", PIP_COMPILE)) * 2:
        (folder / "out.txt").unlink(missing_ok=True)
        done = run(*command, "-o", "out.txt", f"--cache-dir={folder / tool}", cwd=folder)
        assert done.code == 0, done.err
        seconds.setdefault(tool, []).append(done.seconds)
        locks[tool] = pins((folder / "out.txt").read_text())
    times = "; ".join(f"{tool} {cold:.1f} s cold, {warm:.1f} s warm" for tool, (cold, warm) in seconds.items())
    different = sorted(set(locks["abisolve"].items()) ^ set(locks["pip-compile"].items()))
    print(f"{name}: {len(locks['abisolve'])} packages; {times}; differences: {different or 'none'}", flush=True)
    return not different and seconds["abisolve"][1] <= seconds["pip-compile"][1]


def main():
    passed = []
    for name in sys.argv[1:] or REQUESTS:
        with tempfile.TemporaryDirectory() as folder:
            passed.append(compare(name, Path(folder)))
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
