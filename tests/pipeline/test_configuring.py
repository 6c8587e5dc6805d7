from freshbench.model.config import Config
from freshbench.pipeline.settings import stored_settings
from freshbench.store import load_config


def test_a_file_is_read_again_and_what_it_leaves_to_flags_is_kept(workspace, tmp_path):
    file = tmp_path / "other.toml"
    file.write_text("margin_days = 5")
    workspace.save_settings(load_config(file).model_copy(update={"cutoff": "2025", "until": "2026-Q1"}))
    file.write_text("margin_days = 0")
    assert dict(stored_settings(workspace, None)) == dict(Config(cutoff="2025"))
    file.unlink()
    assert stored_settings(workspace, None).margin_days == 5
