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


def test_a_corpus_from_a_flag_is_kept_until_the_file_names_its_own(workspace, tmp_path):
    file = tmp_path / "other.toml"
    file.write_text("margin_days = 5")
    workspace.save_settings(load_config(file).model_copy(update={"corpora": ("hf:acme/code",)}))
    assert stored_settings(workspace, None).corpora == ("hf:acme/code",)
    file.write_text("corpora = []")
    assert stored_settings(workspace, None).corpora == ()
