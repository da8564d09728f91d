# Copy to .github/workflows/census.yml, and replace OWNER with the owner of your copy of Census.
name: Census

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          # The old code comes from the history.
          fetch-depth: 0
      - uses: OWNER/census/deploy/ci@main
        with:
          server: ${{ vars.CENSUS_SERVER }}
          token: ${{ secrets.CENSUS_TOKEN }}
