"""Self-contained HTML pages and their figures, in which users' text stays text."""
