- id: census-lint
  name: census lint
  description: Finds bugs in PyTorch layers by holding each against itself. It needs census on PATH.
  entry: census lint
  language: system
  types: [python]
  # One call already uses every core.
  require_serial: true
