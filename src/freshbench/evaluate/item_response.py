"""Fits a Rasch model: a system of ability `a` solves a task of difficulty `d` with the chance 1 / (1 + exp(d - a)).

A pilot gives only a few verdicts on each task, and maximising over difficulties too would then be biased. So the
abilities maximise the posterior with the difficulties integrated out on a grid, as in Bock and Aitkin's method.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from freshbench.evaluate.statistics import Floats

ABILITY_SPREAD = 3.0
"""The standard deviation of the prior of an ability. It keeps that of a system which solves everything finite."""
_GRID = np.arange(-20, 20.1, 0.25)


class RaschFit(NamedTuple):
    abilities: Floats
    difficulties: Floats
    """The posterior means."""
    errors: Floats
    """The posterior standard deviations, given the abilities."""


def fit_rasch(scores: Floats, prior_means: Floats, prior_error: float) -> RaschFit:
    """`scores` has a row for each system and a column for each task, with a share from 0 to 1, or NaN if untried."""
    tried = ~np.isnan(scores)
    solved, failed = np.where(tried, scores, 0), np.where(tried, 1 - scores, 0)
    log_prior = -0.5 * ((_GRID - prior_means[:, None]) / prior_error) ** 2

    def posterior(abilities: Floats) -> tuple[Floats, float]:
        """Each task's weights on the grid, and the log likelihood of all scores."""
        leads = abilities[:, None] - _GRID
        log_joint = log_prior + solved.T @ log_expit(leads) + failed.T @ log_expit(-leads)
        peaks = log_joint.max(axis=1, keepdims=True)
        weights = np.exp(log_joint - peaks)
        totals = weights.sum(axis=1, keepdims=True)
        return weights / totals, float((peaks + np.log(totals)).sum())

    def loss_and_gradient(abilities: Floats) -> tuple[float, Floats]:
        weights, log_likelihood = posterior(abilities)
        expected = ((tried @ weights) * expit(abilities[:, None] - _GRID)).sum(axis=1)
        pull = abilities / ABILITY_SPREAD**2
        return float(pull @ abilities) / 2 - log_likelihood, pull + expected - solved.sum(axis=1)

    start = np.zeros(len(scores))
    abilities = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-12}).x
    weights, _ = posterior(abilities)
    means = weights @ _GRID
    return RaschFit(abilities, means, np.sqrt((weights * (_GRID - means[:, None]) ** 2).sum(axis=1)))
