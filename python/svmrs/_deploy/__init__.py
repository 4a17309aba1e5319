"""Getting a fitted model into service: importing it, making it small, and exporting it."""
