"""The BigQuery destination, against a stand-in for the service."""
