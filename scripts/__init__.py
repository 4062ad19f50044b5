"""Programs for those who maintain Baton. They are not installed."""
