"""The tools that explain a fitted model: diagnoses, Shapley values and drawings."""
