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
  submit:
    description: >-
      With a server: what a push to the default branch enters in its censuses, such as --all, or
      --name Attention. By default the entries of census.toml, or else --all. 'false' enters nothing.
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
        SERVER: ${{ inputs.server }}
        TOKEN: ${{ inputs.token }}
        GETS_NO_SECRETS: ${{ github.event.pull_request.head.repo.fork || github.actor == 'dependabot[bot]' }}
      run: |
        # Such a run has the server's address, which is a variable, but not its token.
        [[ $TOKEN || $GETS_NO_SECRETS != true ]] || SERVER=
        echo "server=$SERVER" >> "$GITHUB_OUTPUT"
        # With a server, the small client is enough.
        if [[ $SERVER ]]; then variant=client; else variant=cpu; fi
        echo "variant=$variant" >> "$GITHUB_OUTPUT"
        cd "$GITHUB_ACTION_PATH/../.."
        hash=$(find . -type f -not -path './.git/*' -print0 | sort -z | xargs -0 sha256sum | sha256sum)
        echo "hash=${hash:0:16}" >> "$GITHUB_OUTPUT"
    # In two steps, since actions/cache saves only if the whole job passes.
    - id: cache
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/census-${{ steps.version.outputs.variant }}
        key: census-${{ runner.os }}-${{ steps.version.outputs.variant }}-${{ steps.version.outputs.hash }}
    - id: install
      shell: bash
      env:
        VARIANT: ${{ steps.version.outputs.variant }}
      run: |
        prefix=$RUNNER_TEMP/census-$VARIANT
        [[ -x $prefix/bin/census ]] || "$GITHUB_ACTION_PATH/../../scripts/install" "--$VARIANT" "$prefix"
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/census-${{ steps.version.outputs.variant }}
        key: ${{ steps.cache.outputs.cache-primary-key }}
    # Before the check, since the branch has this code whatever the check says.
    - id: submit
      shell: bash
      env:
        CENSUS_SERVER: ${{ steps.version.outputs.server }}
        CENSUS_TOKEN: ${{ inputs.token }}
        CENSUS_DEADLINE: ${{ inputs.deadline }}
        VARIANT: ${{ steps.version.outputs.variant }}
        CONFIG: ${{ inputs.config }}
        SUBMIT: ${{ inputs.submit }}
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
      run: |
        [[ $CENSUS_SERVER && $SUBMIT != false && $GITHUB_EVENT_NAME == push ]] || exit 0
        [[ $GITHUB_REF == "refs/heads/$DEFAULT_BRANCH" ]] || exit 0
        read -ra what <<< "$SUBMIT"
        if [[ $SUBMIT ]] || ! grep -qs '^ *\[\[implementation]]' "${CONFIG:-census.toml}"; then
          what=(. "${what[@]:---all}")
        fi
        "$RUNNER_TEMP/census-$VARIANT/bin/census" submit "${what[@]}" ${CONFIG:+--config "$CONFIG"} \
          --ref "$DEFAULT_BRANCH" --detach
    - id: check
      shell: bash
      env:
        CENSUS_SERVER: ${{ steps.version.outputs.server }}
        CENSUS_TOKEN: ${{ inputs.token }}
        CENSUS_DEADLINE: ${{ inputs.deadline }}
        VARIANT: ${{ steps.version.outputs.variant }}
        CONFIG: ${{ inputs.config }}
        BASE: ${{ inputs.base }}
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
        ALLOW: ${{ inputs.allow }}
        JUNIT: ${{ inputs.junit }}
      run: |
        # The first push of a branch has no commit before it.
        [[ $BASE =~ [^0] ]] || BASE=origin/$DEFAULT_BRANCH
        "$RUNNER_TEMP/census-$VARIANT/bin/census" check --against "$BASE" ${CONFIG:+--config "$CONFIG"} \
          ${ALLOW:+--allow "$ALLOW"} --junit "$JUNIT" --annotations --summary "$GITHUB_STEP_SUMMARY"
