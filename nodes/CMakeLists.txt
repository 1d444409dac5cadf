add_library(flowtrain_nodes STATIC
  common/checksum.cpp
  common/file.cpp
  common/file_system.cpp
  common/log.cpp
  common/memory_budget.cpp
  common/quantities.cpp
  common/wording.cpp
  corpus/decompress.cpp
  corpus/dedup.cpp
  corpus/files.cpp
  corpus/gzip.cpp
  corpus/lines.cpp
  corpus/parse.cpp
  corpus/read.cpp
  corpus/shuffle.cpp
  corpus/tally.cpp
  corpus/utf8.cpp
  batching/batcher.cpp
  batching/block_pool.cpp
  batching/listed_vocabulary.cpp
  batching/sentence_pool.cpp
  batching/sentencepiece_vocabulary.cpp
  batching/text_sample.cpp
  batching/tokenize.cpp
  batching/vocabulary.cpp
  training/checkpoints.cpp
  training/controller.cpp
  training/devices.cpp
  training/interval.cpp
  training/metrics.cpp
  training/replicas.cpp
  training/report.cpp
  training/run_folder.cpp
  training/run_state.cpp
  training/safetensors.cpp
  training/schedule.cpp
  training/trainer.cpp
  job/batching_tables.cpp
  job/dataset_tables.cpp
  job/feed.cpp
  job/fingerprint.cpp
  job/job.cpp
  job/model_table.cpp
  job/pipeline.cpp
  job/resource_tables.cpp
  job/run.cpp
  job/section.cpp
  job/setting.cpp
  job/training_tables.cpp
  job/wiring.cpp)
# Honours `omp simd` on a loop, and needs no OpenMP library.
target_compile_options(flowtrain_nodes PRIVATE -fopenmp-simd)
target_link_libraries(flowtrain_nodes
  PUBLIC flowtrain_graph flowtrain_gpu fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json simdjson::simdjson spdlog::spdlog tomlplusplus::tomlplusplus
          PkgConfig::isal PkgConfig::sentencepiece PkgConfig::xxhash)
