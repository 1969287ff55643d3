"""Structural models, counterfactual audits of predictors, and the adapter."""
