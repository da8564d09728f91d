# For scripts/package, which puts beside it each component as `cmake --install` leaves it, and fills
# in the requirements from deploy/packaging/requirements.py.
context:
  version: ${{ env.get("CENSUS_PACKAGE_VERSION") }}
  preset: ${{ env.get("CENSUS_PRESET") }}

recipe:
  name: census
  version: ${{ version }}

build:
  dynamic_linking:
    # The programs already look for their libraries beside themselves.
    binary_relocation: false

outputs:
  - package:
      name: census-client
    build:
      script: cp -R "$RECIPE_DIR"/client/. "$PREFIX"
    requirements:
      run: [CLIENT_REQUIREMENTS]
    about:
      summary: The command line of Census, for a server that runs elsewhere

  - package:
      name: census-server${{ "-cuda" if preset == "cuda" else "" }}
    build:
      script: cp -R "$RECIPE_DIR"/server/. "$PREFIX"
    requirements:
      run: ["census-client ==${{ version }}", SERVER_REQUIREMENTS]
    about:
      summary: Runs PyTorch implementations on shared inputs, and says which agree

about:
  license: Apache-2.0
  license_file: LICENSE
