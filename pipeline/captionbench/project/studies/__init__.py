"""Ready-made experiments: read one, check that it can finish, run it through DVC, table it."""
