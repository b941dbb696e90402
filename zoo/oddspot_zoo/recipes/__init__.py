"""The methods. Each follows `interface.py` and has a line in `table.py`."""
