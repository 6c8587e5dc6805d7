# forward
# ruff: noqa
from freshbench.evaluate.agents.secret_masks import SecretMasks as Masks, secrets_in, secrets_of_file
