"""A/B tests: who gets which variant, what they did, and what that proves. It does no I/O."""
