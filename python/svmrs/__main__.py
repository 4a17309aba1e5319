"""``python -m svmrs`` is the command ``svmrs``."""

from ._cli import main

if __name__ == "__main__":
    raise SystemExit(main())
