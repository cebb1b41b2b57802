"""Pages for signing in, projects, members and tokens."""
