"""Real servers, a driver for the program and an oracle, shared by tests, demo and benchmark."""
