"""Errors, compilation, threads and files: what every other layer stands on."""
