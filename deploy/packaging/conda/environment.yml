# What scripts/package needs besides the build.
name: census-packaging
channels:
  - conda-forge
  - nodefaults
dependencies:
  - rattler-build=0.63
