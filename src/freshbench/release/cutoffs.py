# forward
# ruff: noqa
from freshbench.release.model_cutoffs import ModelCutoff as Model
from freshbench.release.model_cutoffs import known_models
from freshbench.release.model_cutoffs import look_up
from freshbench.release.model_cutoffs import cutoff_of
