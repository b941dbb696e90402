"""A head learns what one feature looks like on good parts. Each is one file; `interface.py` says what it holds."""
