#include "gpu/cuda/cudnn/graph.h"

#include <cudnn_frontend.h>

#include <cmath>

namespace flowtrain::gpu::cuda {
namespace {

namespace fe = cudnn_frontend;
using Node = std::shared_ptr<fe::graph::Tensor_attributes>;

int64_t uid(int slot) { return slot + 1; }

void check_frontend(fe::error_t result, const char* call) {
  if (result.is_good()) return;
  const std::string message = std::string("cuDNN's ") + call + " failed: " + result.get_message();
  const fe::error_code_t code = result.get_code();
  if (code == fe::error_code_t::GRAPH_NOT_SUPPORTED || code == fe::error_code_t::HEURISTIC_QUERY_FAILED ||
      code == fe::error_code_t::GRAPH_EXECUTION_PLAN_CREATION_FAILED ||
      message.find("CUDNN_STATUS_NOT_SUPPORTED") != std::string::npos) {
    throw SdpaDeclined(message);
  }
  throw std::runtime_error(message);
}

}  // namespace

class SdpaGraph::Description {
 public:
  Description(const SdpaProblem& problem, int capability) : problem_(problem) {
    graph.set_io_data_type(fe::DataType_t::BFLOAT16)
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT)
        .set_sm_version(capability);
    if (problem.packed) {
      for (const SdpaSlot slot : {sdpa_q_offsets, sdpa_k_offsets, sdpa_out_offsets, sdpa_statistics_offsets}) {
        offsets_.at(slot) = list(slot, problem.queries[0] + 1, fe::DataType_t::INT64);
      }
    }
    problem.backward ? describe_backward() : describe_forward();
  }

  fe::graph::Graph graph;

 private:
  void describe_forward() {
    const auto options = shared_options(fe::graph::SDPA_attributes().set_generate_stats(true));
    const auto [out, statistics] = graph.sdpa(input(sdpa_q), input(sdpa_k), input(sdpa_v), options);
    lay_out(*out, sdpa_out).set_output(true);
    lay_out(*statistics, sdpa_statistics).set_output(true);
  }

  void describe_backward() {
    const auto options = shared_options(fe::graph::SDPA_backward_attributes().set_deterministic_algorithm(true));
    const auto [d_q, d_k, d_v] = graph.sdpa_backward(input(sdpa_q), input(sdpa_k), input(sdpa_v), input(sdpa_out),
                                                     input(sdpa_d_out), input(sdpa_statistics), options);
    lay_out(*d_q, sdpa_d_q).set_output(true);
    lay_out(*d_k, sdpa_d_k).set_output(true);
    lay_out(*d_v, sdpa_d_v).set_output(true);
  }

  template <class Options>
  Options shared_options(Options options) {
    options.set_attn_scale(1 / std::sqrt(static_cast<float>(problem_.queries[3]))).set_causal_mask(problem_.causal);
    if (problem_.packed) {
      options.set_padding_mask(true)
          .set_seq_len_q(list(sdpa_query_lengths, problem_.queries[0], fe::DataType_t::INT32))
          .set_seq_len_kv(list(sdpa_key_lengths, problem_.keys[0], fe::DataType_t::INT32));
    }
    return options;
  }

  Node list(SdpaSlot slot, int64_t size, fe::DataType_t type) {
    return graph.tensor(fe::graph::Tensor_attributes()
                            .set_uid(uid(slot))
                            .set_dim({size, 1, 1, 1})
                            .set_stride({1, 1, 1, 1})
                            .set_data_type(type));
  }

  Node input(SdpaSlot slot) {
    fe::graph::Tensor_attributes tensor;
    return graph.tensor(lay_out(tensor, slot));
  }

  fe::graph::Tensor_attributes& lay_out(fe::graph::Tensor_attributes& tensor, SdpaSlot slot) const {
    const auto set = [&](const SdpaAxes& sizes, const SdpaAxes& strides, SdpaSlot offsets) -> auto& {
      if (problem_.packed) tensor.set_ragged_offset(offsets_.at(offsets));
      return tensor.set_uid(uid(slot))
          .set_dim({sizes.begin(), sizes.end()})
          .set_stride({strides.begin(), strides.end()});
    };
    const SdpaAxes& queries = problem_.queries;
    switch (slot) {
      case sdpa_q:
      case sdpa_d_q: return set(queries, problem_.q_strides, sdpa_q_offsets);
      case sdpa_out:
      case sdpa_d_out: return set(queries, problem_.out_strides, sdpa_out_offsets);
      case sdpa_statistics:
        return set({queries[0], queries[1], queries[2], 1}, problem_.statistics_strides, sdpa_statistics_offsets)
            .set_data_type(fe::DataType_t::FLOAT);
      default: return set(problem_.keys, problem_.k_strides, sdpa_k_offsets);
    }
  }

  SdpaProblem problem_;
  std::array<Node, sdpa_slots> offsets_;
};

SdpaGraph::SdpaGraph(const SdpaProblem& problem, int capability)
    : description_(std::make_unique<Description>(problem, capability)) {
  check_frontend(description_->graph.validate(), "validate");
}

SdpaGraph::~SdpaGraph() = default;

void SdpaGraph::build(cudnnContext* handle) {
  handle_ = handle;
  fe::graph::Graph& graph = description_->graph;
  check_frontend(graph.build_operation_graph(handle), "build_operation_graph");
  check_frontend(graph.create_execution_plans({fe::HeurMode_t::A}), "create_execution_plans");
  check_frontend(graph.check_support(), "check_support");
  check_frontend(graph.build_plans(), "build_plans");
}

int64_t SdpaGraph::workspace_bytes() const {
  int64_t bytes = 0;
  check_frontend(description_->graph.get_workspace_size(bytes), "get_workspace_size");
  return bytes;
}

void SdpaGraph::execute(const SdpaPointers& pointers, void* workspace) {
  std::unordered_map<int64_t, void*> by_uid;
  for (int slot = 0; slot < sdpa_slots; ++slot) {
    if (pointers.at(slot) != nullptr) by_uid[uid(slot)] = pointers.at(slot);
  }
  check_frontend(description_->graph.execute(handle_, by_uid, workspace), "execute");
}

}  // namespace flowtrain::gpu::cuda
