"""The searches over parameters, and their cross-validation."""
