import subprocess
import sys
import time

from freshbench.cli import progress


def test_a_long_step_keeps_reporting_in_a_pipe(monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.01)
    printed, deadline = "", time.monotonic() + 30
    with progress.shown() as shown:
        shown.doing("Screening", 3)
        while printed.count("Screening: 0/3, ") < 2:
            assert time.monotonic() < deadline, printed
            time.sleep(0.01)
            printed += capsys.readouterr().err


def test_a_build_prints_a_line_before_it_imports_the_pipeline(tmp_path):
    line = [sys.executable, "-X", "importtime", "-m", "freshbench", "build"]
    printed = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=False).stderr
    before, found, _ = printed.partition("Starting the build")
    assert found
    assert not [name for name in ("numpy", "pyarrow", "docker", "prefect", "pipeline.build") if name in before]
