"""Holds an implementation against itself. docs/reference/findings.md gives the method.

A check chooses calls, and a demonstration in plain PyTorch makes and judges them. A finding's script
is the text of that demonstration, so the two can't disagree.
"""
