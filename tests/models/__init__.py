"""Builders of the models that the tests use."""
