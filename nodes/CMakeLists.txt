file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/corpus/columnar/arrow/[^/]*$") # Those make a plugin.
add_library(flowtrain_nodes STATIC ${sources})
set_source_files_properties(common/version.cpp corpus/columnar/loader.cpp
  PROPERTIES COMPILE_DEFINITIONS FLOWTRAIN_VERSION="${PROJECT_VERSION}")
# Honours `omp simd` on a loop, and needs no OpenMP library.
target_compile_options(flowtrain_nodes PRIVATE -fopenmp-simd)
target_link_libraries(flowtrain_nodes
  PUBLIC flowtrain_graph flowtrain_gpu fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json simdjson::simdjson spdlog::spdlog TBB::tbb tomlplusplus::tomlplusplus BZip2::BZip2
          Iconv::Iconv PkgConfig::archive PkgConfig::hdf5 PkgConfig::icu PkgConfig::isal PkgConfig::lz4 PkgConfig::lzma
          PkgConfig::curl PkgConfig::expat PkgConfig::pcre2 PkgConfig::sentencepiece PkgConfig::xxhash PkgConfig::yaml PkgConfig::zstd language_identifiers)
flowtrain_compile_by_folder(flowtrain_nodes)
