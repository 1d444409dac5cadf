// The CPU's products in int8 and with few rows, and its attention on several threads, against plain loops.

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cmath>

#include "gpu/check/compare.h"
#include "gpu/cpu/cpu_backend.h"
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

  double error(bool in_int8) {
    if (in_int8) {
      args_.packed_b = arena_.take(DType::i8, 1, backend_.packed_size(args_.b.cols, args_.b.rows, DType::i8));
      backend_.pack(args_);
    }
    backend_.matmul(args_);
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
    return relative_error(download_floats(backend_, args_.out.tensor), wanted);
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
        EXPECT_LT(Product(cpu, rows, 37, 5, stored).error(false), 1e-5);
        EXPECT_LT(Product(cpu, rows, 576, 403, stored).error(false), 1e-5);
      }
    }
  });
}

TEST_F(Products, Int8IsWithinItsRounding) {
  on_each_target([](Backend& cpu) {
    for (const int64_t rows : {1, 5, 70}) {
      EXPECT_LT(Product(cpu, rows, 37, 21, DType::f32).error(true), 2e-2);
      EXPECT_LT(Product(cpu, rows, 256, 1100, DType::bf16).error(true), 2e-2);
    }
  });
}

TEST_F(Products, Int8SumsOfTheLargestValuesDoNotOverflow) {
  on_each_target([](Backend& cpu) { EXPECT_LT(Product(cpu, 7, 100000, 3, DType::f32, true).error(true), 1e-6); });
}

TEST_F(Products, ThreadsThatShareAHeadOfKeysGiveOneThreadsGradient) {
  const JobShapes shapes{.dim = 48, .heads = 6, .length = 333, .kv_heads = 2};
  const Comparison attention = comparisons({typical_attention(shapes)}).front();
  const auto one = make_cpu_backend(1);
  for (const int threads : {2, 5, 16}) EXPECT_LT(compare(attention, *make_cpu_backend(threads), *one), 1e-5);
}

}  // namespace
}  // namespace flowtrain::gpu
