"""Replaces a model's support vectors by a few free centres: the reduced set method.

The exact model labels the rows (`goal`). Centres are added where the small model is worst, and
moved downhill by L-BFGS (`centres`), until it agrees well enough on held-out rows (`api`).
"""
