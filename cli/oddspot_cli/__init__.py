"""The `oddspot` command. Each command parses, calls the Python API and prints; heavy imports wait until then."""
