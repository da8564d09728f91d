# Everything that builds, runs, tests and lints Census. scripts/setup installs it.
name: census
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Toolchain
  - ccache=4.14
  - cmake=4.4
  - gxx_linux-64=14.4
  - mold=2.40
  - ninja=1.13
  - pkg-config=0.29
  # C++ libraries
  - cli11=2.7
  - cpp-httplib=0.43
  - icu=78
  - indicators=2.3
  - inja=3.5
  - libgrpc=1.80
  - libpq=18
  - libprotobuf=6.33
  - libseccomp=2.6
  - libsqlite=3.54
  - nlohmann_json=3.12
  - openssl=3.6
  - prometheus-cpp=1.3
  - pugixml=1.15
  - pybind11=3.0
  - spdlog=1.17
  - tomlplusplus=3.3
  - zlib=1.3
  # The worker's runtime, and the packages that submitted code may import
  - python=3.13
  - pytorch=2.10.0=cpu_mkl*
  - diffusers=0.35
  - einops=0.8
  - lightning=2.6
  - monai=1.5
  - numpy=2.5
  - peft=0.18
  - pytorch-lightning=2.6
  - pytorch_geometric=2.7
  - pywavelets=1.9
  - pyyaml=6.0
  - scipy=1.18
  - timm=1.0.27
  - torchvision=0.25
  - transformers=5.9
  # For kernels. An install has it only on request
  - triton=3.6
  # Tests and linters
  - actionlint=1.7
  - buf=1.66
  - clang=22.1
  - clang-tools=22.1
  - docker-compose=5.5
  - git=2.56
  - gmock=1.17
  - grpcio=1.80
  - grpcurl=1.9
  - gtest=1.17
  - kubernetes-helm=4.2
  - mypy=1.20
  - nginx=1
  - onnx=1.20
  - postgresql=18
  - prometheus=2.34
  - protobuf=6.33
  - pytest=9.1
  - ruff=0.16
  - selenium=4.51
