"""Tests that inject faults, and the harness that they share."""
