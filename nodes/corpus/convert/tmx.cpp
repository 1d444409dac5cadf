#include "nodes/corpus/convert/tmx.h"

#include <expat.h>
#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <span>
#include <stdexcept>
#include <utility>

#include "nodes/common/io/limits.h"
#include "nodes/common/text/utf8.h"
#include "nodes/corpus/convert/tmx_units.h"

namespace flowtrain::convert {
namespace {

constexpr size_t longest_unit = 4 << 20;
/// Bounds a tag, a comment, and all that comes before the root, which Expat keeps whole.
constexpr int64_t longest_markup = 1 << 20;
constexpr size_t longest_entity = 64;

/// Names and values in turn.
using Attributes = std::span<const XML_Char*>;

/// Returns the value of an attribute, or nothing.
std::string_view attribute(Attributes attributes, std::string_view name) {
  for (size_t index = 0; index < attributes.size(); index += 2) {
    if (name == attributes[index]) return attributes[index + 1];
  }
  return {};
}

/// Whether an element within a segment holds the formatting codes of the original document, which are no text.
bool holds_codes(std::string_view name) {
  return name == "bpt" || name == "ept" || name == "it" || name == "ph" || name == "ut";
}

class TmxConverter final : public Converter {
 public:
  explicit TmxConverter(const Shard& shard) : shard_(shard), writer_(shard) {}

  Chunk::Rows rows() const override { return Chunk::Rows::tagged; }

  Verdict begin(std::string_view head, bool is_all) override {
    const size_t end = head.find('>');
    if (end == std::string_view::npos && !is_all) return Verdict::wait;
    // UTF-16 has become UTF-8 by now, whatever the declaration says.
    const bool is_unicode = ascii_lowercase(head.substr(0, end)).find("utf") != std::string::npos;
    parser_.reset(XML_ParserCreate(is_unicode ? "UTF-8" : nullptr));
    if (!parser_) throw std::bad_alloc();
    XML_SetUserData(parser_.get(), this);
    XML_SetElementHandler(parser_.get(), handler<&TmxConverter::open>, handler<&TmxConverter::close>);
    XML_SetCharacterDataHandler(parser_.get(), handler<&TmxConverter::add_text>);
    XML_SetEntityDeclHandler(parser_.get(), handler<&TmxConverter::declare_entity>);
    XML_SetSkippedEntityHandler(parser_.get(), handler<&TmxConverter::skip_entity>);
    return Verdict::convert;
  }

  void push(std::string_view& text, std::string& out) override {
    const std::string_view piece = text.substr(0, output_bytes);
    text.remove_prefix(piece.size());
    parse(piece, out);
    fed_ += static_cast<int64_t>(piece.size());
    parsed_ = std::max<int64_t>(parsed_, has_root_ ? XML_GetCurrentByteIndex(parser_.get()) : 0);
    if (fed_ - parsed_ > longest_markup)
      fail(fmt::format("a tag, a comment or the prolog is longer than {} MiB", longest_markup >> 20));
  }

  void finish(std::string& out) override {
    parse({}, out);
    writer_.finish();
  }

 private:
  /// Calls a method for Expat, through which no exception may pass.
  template <auto Method, class... Arguments>
  static void handler(void* data, Arguments... arguments) {
    auto& self = *static_cast<TmxConverter*>(data);
    if (self.fault_) return;
    try {
      (self.*Method)(arguments...);
    } catch (...) {
      self.fault_ = std::current_exception();
      XML_StopParser(self.parser_.get(), XML_FALSE);
    }
  }

  /// An empty piece ends the text.
  void parse(std::string_view piece, std::string& out) {
    out_ = &out;
    const XML_Status status = XML_Parse(parser_.get(), piece.data(), static_cast<int>(piece.size()), piece.empty());
    if (fault_) std::rethrow_exception(fault_);
    if (status == XML_STATUS_OK) return;
    const XML_Error error = XML_GetErrorCode(parser_.get());
    if (error == XML_ERROR_NO_MEMORY) throw std::bad_alloc();
    if (error == XML_ERROR_UNKNOWN_ENCODING) {
      throw std::runtime_error(
          fmt::format("{} declares another encoding than UTF-8, UTF-16 or Latin-1.\n  Convert it, as `xmllint --encode "
                      "UTF-8` does.",
                      shard_.name));
    }
    if (error == XML_ERROR_NO_ELEMENTS && has_root_) fail("it ends before </tmx>");
    fail(fmt::format("{}, in column {}",
                     error == XML_ERROR_INVALID_TOKEN
                         ? "it has a bare & or <, or a byte that its encoding or XML forbids"
                         : XML_ErrorString(error),
                     XML_GetCurrentColumnNumber(parser_.get()) + 1));
  }

  void open(const XML_Char* element, const XML_Char** given) {
    const std::string_view name = element;
    // A DTD's defaults are left out, since they could make each short tag stand for much text.
    const Attributes attributes(given, XML_GetSpecifiedAttributeCount(parser_.get()));
    if (++depth_ > limits::depth) fail(fmt::format("it is nested more than {} levels deep", limits::depth));
    if (!std::exchange(has_root_, true) && name != "tmx")
      shard_.refuse(
          fmt::format("is not TMX: its root is {}.\n  Name a TMX file, or set `format`.", list_names({element})));
    if (text_depth_ > 0) {
      if (codes_depth_ == 0 && holds_codes(name)) codes_depth_ = depth_;
    } else if (name == "tu") {
      open_unit(attributes);
    } else if (name == "header") {
      writer_.set_source_language(std::string(attribute(attributes, "srclang")));
    } else if (name == "tuv") {
      language_ = attribute(attributes, "xml:lang");
      if (language_.empty()) language_ = attribute(attributes, "lang");
    } else if (in_unit_ && name == "seg") {
      if (language_.empty()) fail("a <seg> has no <tuv> with an xml:lang around it");
      open_text(unit_.segments, language_);
    } else if (in_unit_ && name == "prop" && shard_.dataset.has_riders()) {
      const std::string type(attribute(attributes, "type"));
      open_text(unit_.properties, language_.empty() ? type : language_ + '.' + type);
    }
  }

  void open_unit(Attributes attributes) {
    if (std::exchange(in_unit_, true)) fail("a <tu> opens inside another");
    unit_.line = XML_GetCurrentLineNumber(parser_.get());
    unit_.segments.clear();
    unit_.properties.clear();
    unit_bytes_ = 0;
    for (size_t index = 0; shard_.dataset.has_riders() && index < attributes.size(); index += 2)
      unit_.properties.push_back({attributes[index], attributes[index + 1]});
  }

  void open_text(std::vector<TranslationUnit::Entry>& entries, const std::string& name) {
    grow_unit(sizeof(TranslationUnit::Entry) + name.size());
    text_ = &entries.emplace_back(TranslationUnit::Entry{name}).text;
    text_depth_ = depth_;
  }

  void close(const XML_Char* element) {
    const std::string_view name = element;
    if (text_depth_ == 0 && name == "tuv") language_.clear();
    if (text_depth_ == 0 && name == "tu") {
      in_unit_ = false;
      writer_.write(unit_, *out_);
    }
    if (codes_depth_ == depth_) codes_depth_ = 0;
    if (text_depth_ == depth_) text_depth_ = 0;
    --depth_;
  }

  void add_text(const XML_Char* text, int size) {
    if (text_depth_ == 0 || codes_depth_ > 0) return;
    grow_unit(size);
    text_->append(text, size);
  }

  void grow_unit(size_t bytes) {
    unit_bytes_ += bytes;
    if (unit_bytes_ > longest_unit) fail(fmt::format("a <tu> has more than {} MiB of text", longest_unit >> 20));
  }

  /// An entity of another file has no `value`.
  void declare_entity(const XML_Char* name, int is_parameter, const XML_Char* value, int size, const XML_Char* /*base*/,
                      const XML_Char* /*system_id*/, const XML_Char* /*public_id*/, const XML_Char* /*notation*/) {
    const bool is_plain = value != nullptr && is_parameter == 0 && static_cast<size_t>(size) <= longest_entity &&
                          std::string_view(value, size).find_first_of("&<") == std::string_view::npos;
    if (!is_plain)
      refuse_entity(name, value == nullptr ? "lies in another file" : "is long, or holds markup or entities");
  }

  void skip_entity(const XML_Char* name, int /*is_parameter*/) { refuse_entity(name, "is not declared in the file"); }

  [[noreturn]] void refuse_entity(const XML_Char* name, std::string_view cause) const {
    throw std::runtime_error(fmt::format(
        "{}:{}: the entity {} {}.\n  flowtrain fetches none, and expands only plain text of up to {} bytes. Write its "
        "text in its place.",
        shard_.name, XML_GetCurrentLineNumber(parser_.get()), list_names({name}), cause, longest_entity));
  }

  [[noreturn]] void fail(const std::string& cause) const {
    shard_.corrupt(XML_GetCurrentLineNumber(parser_.get()), cause,
                   "Download it again, or mend that place; `xmllint --noout` checks a copy.");
  }

  const Shard& shard_;
  UnitWriter writer_;
  std::unique_ptr<XML_ParserStruct, decltype(&XML_ParserFree)> parser_{nullptr, XML_ParserFree};
  std::exception_ptr fault_;
  std::string* out_ = nullptr;
  int64_t fed_ = 0;
  int64_t parsed_ = 0;

  bool has_root_ = false;
  bool in_unit_ = false;
  int depth_ = 0;
  int text_depth_ = 0;   ///< The depth of the open <seg> or <prop>, or 0.
  int codes_depth_ = 0;  ///< The depth of the outermost open element that holds codes, or 0.
  std::string language_;
  TranslationUnit unit_;
  size_t unit_bytes_ = 0;
  std::string* text_ = nullptr;
};

}  // namespace

std::unique_ptr<Converter> tmx_converter(const Shard& shard) { return std::make_unique<TmxConverter>(shard); }

}  // namespace flowtrain::convert
