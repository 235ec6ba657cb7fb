"""Ask pip what it would install, and refuse the plan if it would not link.

python check_plan.py torch torch-xla
"""

import json
import subprocess
import sys

import abisolve

dry_run = [sys.executable, "-m", "pip", "install", "--dry-run", "--ignore-installed", "--quiet", "--report", "-"]
plan = json.loads(subprocess.run([*dry_run, *sys.argv[1:]], stdout=subprocess.PIPE, check=True).stdout)
report = abisolve.check(abisolve.CheckRequest(plan=plan))
print(report.explanation or report.summary)
sys.exit(0 if report.ok else 1)
