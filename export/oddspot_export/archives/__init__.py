"""Scoring many files in ways that the runtime may not, since it opens no socket and writes no file."""
