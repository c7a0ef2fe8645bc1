"""Data, workloads and steps that several end-to-end tests use."""
