name: Census check
description: Fails if the code in census.toml no longer computes what census.lock holds.

inputs:
  config:
    description: The configuration. The lock file is beside it.
    default: census.toml
  server:
    description: HOST:PORT of a Census server. By default, a private one on the runner.
    default: ""
  token:
    description: The server's bearer token.
    default: ""
  base:
    description: A commit with the old code, to explain a change. It counts if the checkout has it.
    default: ${{ github.event.pull_request.base.sha || github.event.before }}
  deadline:
    description: Seconds for the whole check.
    default: "1800"
  junit:
    description: Where to write JUnit XML.
    default: census-junit.xml

runs:
  using: composite
  steps:
    - id: version
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH/../.."
        hash=$(find . -type f -not -path './.git/*' -print0 | sort -z | xargs -0 sha256sum | sha256sum)
        echo "hash=${hash:0:16}" >> "$GITHUB_OUTPUT"
    - uses: actions/cache@v4
      with:
        path: ~/.cache/census
        key: census-${{ runner.os }}-${{ steps.version.outputs.hash }}
    - shell: bash
      env:
        CENSUS_SERVER: ${{ inputs.server }}
        CENSUS_TOKEN: ${{ inputs.token }}
        CENSUS_DEADLINE: ${{ inputs.deadline }}
        CONFIG: ${{ inputs.config }}
        BASE: ${{ inputs.base }}
        JUNIT: ${{ inputs.junit }}
      run: |
        flags=(--config "$CONFIG" --ref "$GITHUB_REF_NAME" --junit "$JUNIT")
        if git cat-file -e "$BASE^{commit}" 2>/dev/null; then flags+=(--base "$BASE"); fi
        "$GITHUB_ACTION_PATH/../../scripts/census" check "${flags[@]}" \
          --annotations --summary "$GITHUB_STEP_SUMMARY"
