name: Census check
description: Fails if a change alters what a PyTorch class or function computes.

inputs:
  config:
    description: A configuration. By default, census.toml if there is one.
    default: ""
  server:
    description: HOST:PORT of a Census server. By default, a private one on the runner.
    default: ""
  token:
    description: The server's bearer token.
    default: ""
  base:
    description: The revision to compare with. The checkout needs its history.
    default: ${{ github.event.pull_request.base.sha || github.event.before }}
  allow:
    description: Aspects that only give a note, such as unchecked, with commas between them.
    default: ""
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
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
        ALLOW: ${{ inputs.allow }}
        JUNIT: ${{ inputs.junit }}
      run: |
        prefix=$RUNNER_TEMP/census-$VARIANT
        [[ -x $prefix/bin/census ]] || "$GITHUB_ACTION_PATH/../../scripts/install" "--$VARIANT" "$prefix"
        # The first push of a branch has no commit before it.
        [[ $BASE =~ [^0] ]] || BASE=origin/$DEFAULT_BRANCH
        "$prefix/bin/census" check --against "$BASE" ${CONFIG:+--config "$CONFIG"} ${ALLOW:+--allow "$ALLOW"} \
          --junit "$JUNIT" --annotations --summary "$GITHUB_STEP_SUMMARY"
