"""The commands. Heavy packages are imported where they are used."""
