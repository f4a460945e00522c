"""Reads CSV, Parquet and DataFrames, piece by piece. It needs the `tables` extra."""
