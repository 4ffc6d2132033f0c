"""Commands, settings and the supervisor. Heavy packages are imported where they are used."""
