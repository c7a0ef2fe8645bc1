"""Measures the program against its peers. Run it with `make bench`."""
