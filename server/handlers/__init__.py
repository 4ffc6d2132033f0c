"""What each call does, and the checks on its request."""
