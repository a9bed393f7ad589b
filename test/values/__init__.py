"""Holds the interpreter and every target to one table of cases, and to random programs."""
