# forward
# ruff: noqa
from freshbench.pipeline.settings import settings_for_release, build_settings as settings_of
from freshbench.pipeline.init import write_template
