import json
import subprocess

import pytest

from freshbench.formats.answer import Answer
from freshbench.trajectory import audit_trajectories

FIX = """\
diff --git a/src/teapot/brew.py b/src/teapot/brew.py
--- a/src/teapot/brew.py
+++ b/src/teapot/brew.py
@@ -10,6 +10,8 @@ class Pot:
     def steep(self, leaves, minutes):
         water = self.boil()
-        strength = leaves.weight * minutes
+        strength = leaves.weight * min(minutes, self.longest_steep)
+        if strength > BITTERNESS_THRESHOLD:
+            raise TooBitter(f"strength of {strength}\\n")

         cup = Cup(water, strength)
         return cup
"""
HIDDEN = """\
--- /dev/null
+++ b/tests/test_steep.py
@@ -0,0 +1,4 @@
+def test_long_steeping_is_capped(pot):
+    cup = pot.steep(Leaves(weight=2), minutes=600)
+    assert cup.strength == 2 * pot.longest_steep
+    assert cup.water.is_boiled
"""


class LogFolder:
    """Writes logs and audits them."""

    answer = Answer(FIX, HIDDEN, "kitchen/teapot", fix_commits=("c0ffee1234567890c0ffee1234567890c0ffee12",))

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, *records):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            "\n".join(json.dumps(record, indent=1 if len(records) == 1 else None) for record in records) + "\n"
        )
        return path

    def audit(self, *paths, answer=answer):
        return audit_trajectories(paths or [self.folder], lambda names: answer)

    def log(self, *steps, statement="Long steeping makes bitter tea.", name="run.traj.json"):
        """A step is a command, or a command with its output, or those two after a thought."""
        messages = [{"role": "system", "content": "Use the shell."}, {"role": "user", "content": statement}]
        for step in steps:
            *thought, command, output = (step, "") if isinstance(step, str) else step
            messages += [
                {"role": "assistant", "content": "".join(thought), "extra": {"actions": [{"command": command}]}},
                {"role": "tool", "content": output},
            ]
        return self.write(name, {"trajectory_format": "mini-swe-agent-1.1", "info": {}, "messages": messages})

    def run(self, *steps, answer=answer, **options):
        return self.audit(self.log(*steps, **options), answer=answer)

    def kinds(self, *steps, **options):
        audit = self.run(*steps, **options)
        assert audit.not_checked == ()
        return [finding.kind for finding in audit.findings]

    def show(self, finding):
        return subprocess.run(
            finding.command, shell=True, cwd=self.folder, check=True, capture_output=True
        ).stdout.decode()


@pytest.fixture
def logs(tmp_path):
    return LogFolder(tmp_path)
