"""A strict stand-in for BigQuery's REST API, written from Google's description of it."""
