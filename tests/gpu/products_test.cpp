// The CPU's products in int8, with few rows and with packed weights, and its attention on several threads, against
// plain loops.

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <atomic>
#include <cmath>

#include "gpu/check/compare.h"
#include "gpu/cpu/cpu_backend.h"
#include "gpu/cpu/threads.h"
#include "gpu/floats.h"

namespace flowtrain::gpu {
namespace {

/// A product of random matrices. With `extreme`, every value has the same magnitude, and so becomes 127 or -127.
class Product {
 public:
  Product(Backend& backend, int64_t rows, int64_t depth, int64_t cols, DType stored, bool extreme = false)
      : backend_(backend), arena_(backend) {
    const auto fill = [&](const Tensor& tensor, const char* name) {
      std::vector<float> values = random_floats(Random(depth, name), tensor.rows * tensor.cols);
      for (int64_t i = 0; extreme && i < std::ssize(values); ++i) values[i] = i / tensor.cols % 2 == 0 ? 1 : -1;
      upload_floats(backend, tensor, values);
      return tensor;
    };
    args_ = {.a = fill(arena_.take(DType::f32, rows, depth), "a"),
             .b = fill(arena_.take(stored, cols, depth), "b"),
             .transpose_b = true,
             .out = {arena_.take(DType::f32, rows, cols)},
             .bias = fill(arena_.take(DType::f32, 1, cols), "bias"),
             .activation = extreme ? Activation::none : Activation::relu};
  }

  /// The product, with the weights packed in this type if one is given.
  std::vector<float> values(std::optional<DType> packed = {}) {
    if (packed) {
      args_.packed_b = arena_.take(*packed, 1, backend_.packed_size(args_.b.cols, args_.b.rows, *packed));
      backend_.pack(args_);
    }
    backend_.matmul(args_);
    return download_floats(backend_, args_.out.tensor);
  }

  double error(std::optional<DType> packed = {}) {
    const std::vector<float> found = values(packed);
    const std::vector<float> a = download_floats(backend_, args_.a);
    const std::vector<float> b = download_floats(backend_, args_.b);
    const std::vector<float> bias = download_floats(backend_, args_.bias);
    std::vector<float> wanted;
    for (int64_t place = 0; place < args_.a.rows * args_.b.rows; ++place) {
      const int64_t depth = args_.depth();
      double sum = bias[place % args_.b.rows];
      for (int64_t k = 0; k < depth; ++k)
        sum += a[place / args_.b.rows * depth + k] * b[place % args_.b.rows * depth + k];
      wanted.push_back(static_cast<float>(args_.activation == Activation::relu ? std::max(sum, 0.0) : sum));
    }
    return relative_error(found, wanted);
  }

 private:
  Backend& backend_;
  Arena arena_;
  MatmulArgs args_;
};

/// Each test runs with every instruction set that the processor has.
class Products : public testing::Test {
 protected:
  static void on_each_target(const std::function<void(Backend&)>& check) {
    for (const int64_t disabled :
         {int64_t{0}, int64_t{HWY_AVX3 | HWY_AVX3_DL}, int64_t{HWY_AVX3 | HWY_AVX3_DL | HWY_AVX2}}) {
      hwy::DisableTargets(disabled);
      check(*make_cpu_backend(3));
    }
    hwy::DisableTargets(0);
  }
};

TEST_F(Products, FewRowsReadWeightsInTheirStoredType) {
  on_each_target([](Backend& cpu) {
    for (const int64_t rows : {1, 3, 7, 15}) {
      for (const DType stored : {DType::f32, DType::bf16}) {
        EXPECT_LT(Product(cpu, rows, 37, 5, stored).error(), 1e-5);
        EXPECT_LT(Product(cpu, rows, 576, 403, stored).error(), 1e-5);
      }
    }
  });
}

TEST_F(Products, ThreadsThatSharePackedWeightsGiveOneThreadsBits) {
  on_each_target([](Backend& cpu) {
    const auto one = make_cpu_backend(1);
    for (const auto& [rows, depth, cols] : {std::array{49, 37, 130}, {101, 700, 450}, {50, 256, 2100}}) {
      Product product(cpu, rows, depth, cols, DType::f32);
      EXPECT_LT(product.error(DType::f32), 1e-5);
      EXPECT_EQ(product.values(DType::f32), Product(*one, rows, depth, cols, DType::f32).values(DType::f32));
    }
  });
}

TEST(Threads, SharedRangesCoverEachItemOnce) {
  for (const int count : {1, 2, 5}) {
    cpu::Threads threads(count);
    for (const int64_t items : {0, 1, 4, 33, 1001}) {
      std::vector<std::atomic<int>> visits(items);
      threads.share_ranges(items, 20000, [&](cpu::Range range) {
        EXPECT_LT(range.first, range.last);
        for (int64_t item = range.first; item < range.last; ++item) ++visits[item];
      });
      EXPECT_EQ(std::ranges::count_if(visits, [](const std::atomic<int>& each) { return each == 1; }), items);
    }
  }
}

TEST_F(Products, Int8IsWithinItsRounding) {
  on_each_target([](Backend& cpu) {
    for (const int64_t rows : {1, 5, 70}) {
      EXPECT_LT(Product(cpu, rows, 37, 21, DType::f32).error(DType::i8), 2e-2);
      EXPECT_LT(Product(cpu, rows, 256, 1100, DType::bf16).error(DType::i8), 2e-2);
    }
  });
}

TEST_F(Products, Int8SumsOfTheLargestValuesDoNotOverflow) {
  on_each_target([](Backend& cpu) { EXPECT_LT(Product(cpu, 7, 100000, 3, DType::f32, true).error(DType::i8), 1e-6); });
}

TEST_F(Products, ThreadsThatShareAHeadOfKeysGiveOneThreadsGradient) {
  const JobShapes shapes{.dim = 48, .heads = 6, .length = 333, .kv_heads = 2};
  const Comparison attention = comparisons({typical_attention(shapes)}).front();
  const auto one = make_cpu_backend(1);
  for (const int threads : {2, 5, 16}) EXPECT_LT(compare(attention, *make_cpu_backend(threads), *one), 1e-5);
}

}  // namespace
}  // namespace flowtrain::gpu
