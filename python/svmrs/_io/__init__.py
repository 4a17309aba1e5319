"""Models and data in files, and in the forms that LIBSVM and scikit-learn use."""
