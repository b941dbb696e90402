"""Catalogues of ready-made models: listing, pulling and publishing. The built-in one is on `shelf`."""
