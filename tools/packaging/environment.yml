# All that builds flowtrain, for a user who is not root. See docs/guides/installing.md.
name: flowtrain
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_linux-64=12
  - sysroot_linux-64=2.28
  - cmake>=3.25
  - ninja
  - pkg-config
  - bzip2
  - cli11
  - expat
  - fmt=9
  - hdf5
  - icu
  - isa-l
  - libarchive
  - libcurl
  - libhwy
  - libiconv
  - liblzma-devel
  - libsentencepiece
  - lz4-c
  - nlohmann_json
  - onednn=*=omp*
  - openmpi
  - pcre2
  - simdjson
  - spdlog=1.11
  - tbb-devel
  - tomlplusplus
  - xxhash
  - yaml-cpp
  - zlib  # The pkg-config file of libcurl asks for it.
  - zstd
