# Include or copy into .gitlab-ci.yml. Set the CI variable CENSUS_REPOSITORY to the git URL of your
# copy of Census. To use a server, also set CENSUS_SERVER and CENSUS_TOKEN. The default branch is
# then submitted to it, with the words in CENSUS_SUBMIT if that is set, and not if it is `false`.
census:
  stage: test
  image: buildpack-deps:bookworm-scm
  variables:
    # The old code comes from the history.
    GIT_DEPTH: "0"
    CENSUS_VERSION: main
    CENSUS_DEADLINE: "1800"
    # GitLab caches only what is inside the project.
    CENSUS_CACHE: $CI_PROJECT_DIR/.census/cache
  cache:
    key: census-$CENSUS_VERSION
    paths: [.census/prefix, .census/cache/ccache]
    when: always
  script:
    - mkdir -p .census && echo '*' > .census/.gitignore
    - git clone --quiet --depth 1 --branch "$CENSUS_VERSION" "$CENSUS_REPOSITORY" .census/source
    # A protected token is withheld from other branches, and a fork has none.
    - >-
      if [ -z "$CENSUS_TOKEN" ] && [ "$CI_COMMIT_REF_PROTECTED" = false ]; then unset CENSUS_SERVER; fi
    # With a server, the small client is enough.
    - if [ -n "$CENSUS_SERVER" ]; then variant=client; else variant=cpu; fi
    - wanted="$(git -C .census/source rev-parse HEAD) $variant $PWD"
    - >-
      grep -qsxF "$wanted" .census/prefix/installed ||
      .census/source/scripts/install "--$variant" .census/prefix
    - echo "$wanted" > .census/prefix/installed
    - if grep -qs '^ *\[\[implementation]]' census.toml; then what=; else what='. --all'; fi
    - >-
      if [ -n "$CENSUS_SERVER" ] && [ "$CENSUS_SUBMIT" != false ] &&
      [ "${CI_COMMIT_BRANCH:-/}" = "$CI_DEFAULT_BRANCH" ]; then
      .census/prefix/bin/census submit ${CENSUS_SUBMIT:-$what} --ref "$CI_DEFAULT_BRANCH" --detach; fi
    - base=${CI_MERGE_REQUEST_DIFF_BASE_SHA:-$CI_COMMIT_BEFORE_SHA}
    # The first push of a branch has no commit before it, and a forced one may have lost it.
    - >-
      git cat-file -e "$base^{commit}" 2>/dev/null ||
      { git fetch --quiet origin "$CI_DEFAULT_BRANCH" && base=FETCH_HEAD; }
    - .census/prefix/bin/census check --against "$base" --junit census-junit.xml
  artifacts:
    when: always
    reports:
      junit: census-junit.xml
