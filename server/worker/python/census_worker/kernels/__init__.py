"""Runs Triton kernels. docs/reference/kernels.md says what users see.

Only `log` and `adapting` can be imported without Triton. `launching` decides where a kernel runs:
`compiled` has it on a GPU, and the other modules extend Triton's interpreter.
"""
