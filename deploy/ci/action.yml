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
      env:
        CENSUS_SERVER: ${{ inputs.server }}
      run: |
        # With a server, the small client is enough.
        if [[ $CENSUS_SERVER ]]; then variant=client; else variant=cpu; fi
        echo "variant=$variant" >> "$GITHUB_OUTPUT"
        cd "$GITHUB_ACTION_PATH/../.."
        hash=$(find . -type f -not -path './.git/*' -print0 | sort -z | xargs -0 sha256sum | sha256sum)
        echo "hash=${hash:0:16}" >> "$GITHUB_OUTPUT"
    - uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/census-${{ steps.version.outputs.variant }}
        key: census-${{ runner.os }}-${{ steps.version.outputs.variant }}-${{ steps.version.outputs.hash }}
    - shell: bash
      env:
        CENSUS_SERVER: ${{ inputs.server }}
        CENSUS_TOKEN: ${{ inputs.token }}
        CENSUS_DEADLINE: ${{ inputs.deadline }}
        VARIANT: ${{ steps.version.outputs.variant }}
        CONFIG: ${{ inputs.config }}
        BASE: ${{ inputs.base }}
        JUNIT: ${{ inputs.junit }}
      run: |
        prefix=$RUNNER_TEMP/census-$VARIANT
        [[ -x $prefix/bin/census ]] || "$GITHUB_ACTION_PATH/../../scripts/install" "--$VARIANT" "$prefix"
        flags=(--config "$CONFIG" --ref "$GITHUB_REF_NAME" --junit "$JUNIT")
        if git cat-file -e "$BASE^{commit}" 2>/dev/null; then flags+=(--base "$BASE"); fi
        "$prefix/bin/census" check "${flags[@]}" \
          --annotations --summary "$GITHUB_STEP_SUMMARY"
