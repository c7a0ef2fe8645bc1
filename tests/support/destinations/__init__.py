"""One module per destination: its documented naming and type rules, and how to read it back."""
