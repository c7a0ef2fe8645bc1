"""Blueprints, their feeds, and the daemon."""
