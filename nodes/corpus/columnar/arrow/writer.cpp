#include "nodes/corpus/columnar/arrow/writer.h"

#include <arrow/array.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/table.h>
#include <arrow/util/bitmap_builders.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/writer.h>

#include "nodes/corpus/columnar/arrow/bridge.h"

namespace flowtrain::columnar {
namespace {

std::shared_ptr<arrow::Field> field_for(const Values& values);

arrow::FieldVector fields_for(const Values& values) {
  arrow::FieldVector fields;
  for (const Values& child : values.children) fields.push_back(field_for(child));
  return fields;
}

std::shared_ptr<arrow::DataType> type_for(const Values& values) {
  switch (values.type) {
    case Values::Type::null: return arrow::null();
    case Values::Type::boolean: return arrow::boolean();
    case Values::Type::integer: return arrow::int64();
    case Values::Type::real: return arrow::float64();
    case Values::Type::list: return arrow::list(field_for(values.children[0]));
    case Values::Type::object: return arrow::struct_(fields_for(values));
    default: return arrow::utf8();
  }
}

std::shared_ptr<arrow::Field> field_for(const Values& values) {
  const bool json = values.type == Values::Type::json;
  return arrow::field(values.name, type_for(values), true,
                      json ? arrow::key_value_metadata({encoding_key}, {json_encoding}) : nullptr);
}

std::shared_ptr<arrow::Buffer> bits_of(const std::vector<uint8_t>& bytes) {
  return checked(arrow::internal::BytesToBits(bytes, arrow::system_memory_pool()));
}

/// The array refers to the memory of `values`.
std::shared_ptr<arrow::ArrayData> array_of(const Values& values, const std::shared_ptr<arrow::DataType>& type) {
  const int64_t length = std::ssize(values.valid);
  if (values.type == Values::Type::null) return arrow::ArrayData::Make(type, length, {nullptr}, length);
  arrow::BufferVector buffers{bits_of(values.valid)};
  if (values.type == Values::Type::boolean) {
    buffers.push_back(bits_of({values.integers.begin(), values.integers.end()}));
  } else if (values.type == Values::Type::integer) {
    buffers.push_back(arrow::Buffer::Wrap(values.integers));
  } else if (values.type == Values::Type::real) {
    buffers.push_back(arrow::Buffer::Wrap(values.reals));
  } else if (values.type != Values::Type::object) {
    buffers.push_back(arrow::Buffer::Wrap(values.offsets));
    if (values.type != Values::Type::list) buffers.push_back(std::make_shared<arrow::Buffer>(values.text));
  }
  arrow::ArrayDataVector children;
  children.reserve(values.children.size());
  for (int index = 0; index < type->num_fields(); ++index)
    children.push_back(array_of(values.children[index], type->field(index)->type()));
  return arrow::ArrayData::Make(type, length, std::move(buffers), std::move(children));
}

class CallbackStream final : public arrow::io::OutputStream {
 public:
  explicit CallbackStream(std::function<void(std::string_view)> out) : out_(std::move(out)) {}

  using OutputStream::Write;
  arrow::Status Write(const void* data, int64_t size) override {
    written_ += size;
    return bridge.call_back([&] { out_({static_cast<const char*>(data), static_cast<size_t>(size)}); });
  }
  arrow::Result<int64_t> Tell() const override { return written_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

  Bridge bridge;

 private:
  std::function<void(std::string_view)> out_;
  int64_t written_ = 0;
};

class ParquetWriter final : public TableWriter {
 public:
  ParquetWriter(const Values& shape, std::function<void(std::string_view)> out)
      : stream_(std::make_shared<CallbackStream>(std::move(out))), schema_(arrow::schema(fields_for(shape))) {
    parquet::WriterProperties::Builder properties;
    properties.memory_pool(arrow::system_memory_pool())->enable_page_checksum();
    properties.compression(parquet::Compression::ZSTD)->compression_level(3);
    // A page can end only after so many values, and a reader must hold a page whole.
    properties.write_batch_size(32);
    stream_->bridge.call([&] {
      writer_ =
          checked(parquet::arrow::FileWriter::Open(*schema_, arrow::system_memory_pool(), stream_, properties.build(),
                                                   parquet::ArrowWriterProperties::Builder().store_schema()->build()));
    });
  }

  void write(const Values& rows) override {
    stream_->bridge.call([&] {
      arrow::ArrayVector columns;
      for (int index = 0; index < schema_->num_fields(); ++index)
        columns.push_back(arrow::MakeArray(array_of(rows.children[index], schema_->field(index)->type())));
      const int64_t count = std::ssize(rows.valid);
      check(writer_->WriteTable(*arrow::Table::Make(schema_, columns, count), count));
    });
  }

  void finish() override {
    stream_->bridge.call([&] { check(writer_->Close()); });
  }

 private:
  std::shared_ptr<CallbackStream> stream_;
  std::shared_ptr<arrow::Schema> schema_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
};

}  // namespace

std::unique_ptr<TableWriter> create_parquet(const Values& shape, std::function<void(std::string_view)> out) {
  return std::make_unique<ParquetWriter>(shape, std::move(out));
}

}  // namespace flowtrain::columnar
