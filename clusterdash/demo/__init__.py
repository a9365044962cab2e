"""The program that `clusterdash demo` runs."""
