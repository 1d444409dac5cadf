# The libraries that flowtrain uses, each with the Debian and the conda-forge package that holds it.
# The installed CMake package reads this file too.

set(flowtrain_missing "")

macro(flowtrain_need found name debian conda)
  list(APPEND flowtrain_needed ${debian})
  if(NOT ${found})
    string(APPEND flowtrain_missing "\n  ${name}: install ${debian} from Debian, or ${conda} from conda-forge")
  endif()
endmacro()

macro(flowtrain_need_package name debian conda)
  find_package(${name} QUIET)
  flowtrain_need(${name}_FOUND ${name} "${debian}" "${conda}")
endmacro()

# Makes PkgConfig::`target` of the first module that is there.
macro(flowtrain_need_module target modules debian conda)
  if(PkgConfig_FOUND)
    pkg_search_module(${target} QUIET IMPORTED_TARGET ${modules})
    flowtrain_need(${target}_FOUND ${target} "${debian}" "${conda}")
  endif()
endmacro()

find_package(Threads REQUIRED)
flowtrain_need_package(TBB libtbb-dev tbb-devel)
flowtrain_need_package(fmt libfmt-dev fmt)
flowtrain_need_package(spdlog libspdlog-dev spdlog)
flowtrain_need_package(nlohmann_json nlohmann-json3-dev nlohmann_json)
flowtrain_need_package(tomlplusplus libtomlplusplus-dev tomlplusplus)
flowtrain_need_package(simdjson libsimdjson-dev simdjson)
flowtrain_need_package(OpenMP g++ gxx_linux-64)
flowtrain_need_package(BZip2 libbz2-dev bzip2)
flowtrain_need_package(Iconv libc6-dev libiconv)

flowtrain_need_package(PkgConfig pkg-config pkg-config)
flowtrain_need_module(archive libarchive libarchive-dev libarchive)
flowtrain_need_module(curl libcurl libcurl4-openssl-dev libcurl)
flowtrain_need_module(expat expat libexpat1-dev expat)
flowtrain_need_module(zstd libzstd libzstd-dev zstd)
flowtrain_need_module(lzma liblzma liblzma-dev liblzma-devel)
flowtrain_need_module(lz4 liblz4 liblz4-dev lz4-c)
flowtrain_need_module(hdf5 "hdf5-serial;hdf5" libhdf5-dev hdf5)
flowtrain_need_module(hwy libhwy libhwy-dev libhwy)
flowtrain_need_module(icu icu-uc libicu-dev icu)
flowtrain_need_module(isal libisal libisal-dev isa-l)
flowtrain_need_module(pcre2 libpcre2-8 libpcre2-dev pcre2)
flowtrain_need_module(sentencepiece sentencepiece libsentencepiece-dev libsentencepiece)
flowtrain_need_module(xxhash libxxhash libxxhash-dev xxhash)
flowtrain_need_module(yaml yaml-cpp libyaml-cpp-dev yaml-cpp)

# oneDNN's own CMake package demands OpenCL's headers, which the CPU path does not need.
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.h)
find_library(DNNL_LIBRARY dnnl)
flowtrain_need(DNNL_INCLUDE_DIR oneDNN libdnnl-dev onednn)

set(flowtrain_debian_packages ${flowtrain_needed}) # What a user of the library needs.
if(CMAKE_CURRENT_LIST_DIR STREQUAL "${PROJECT_SOURCE_DIR}/tools/cmake")
  flowtrain_need_package(CLI11 libcli11-dev cli11)
  if(FLOWTRAIN_TESTS)
    flowtrain_need_package(GTest "libgtest-dev and libgmock-dev" "gtest and gmock")
    flowtrain_need_package(rapidcheck librapidcheck-dev rapidcheck)
  endif()
endif()
if(flowtrain_missing)
  message(FATAL_ERROR "flowtrain needs libraries that were not found:${flowtrain_missing}")
endif()

if(NOT TARGET onednn)
  add_library(onednn INTERFACE IMPORTED)
  target_include_directories(onednn INTERFACE ${DNNL_INCLUDE_DIR})
  target_link_libraries(onednn INTERFACE ${DNNL_LIBRARY} ${OpenMP_CXX_LIBRARIES})
endif()
