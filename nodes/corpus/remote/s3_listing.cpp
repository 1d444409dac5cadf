#include "nodes/corpus/remote/s3_listing.h"

#include <expat.h>
#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "nodes/common/io/address.h"
#include "nodes/common/io/limits.h"
#include "nodes/common/text/utf8.h"

namespace flowtrain::remote {
namespace {

class ListingParser {
 public:
  ListingPage parse(std::string_view xml) && {
    if (!parser_) throw std::bad_alloc();
    XML_SetUserData(parser_.get(), this);
    XML_SetStartDoctypeDeclHandler(parser_.get(), [](void* data, const char*, const char*, const char*, int) {
      self(data).stop("it has a DOCTYPE");
    });
    XML_SetElementHandler(
        parser_.get(), [](void* data, const char* name, const char**) { self(data).open(name); },
        [](void* data, const char*) { self(data).close(); });
    XML_SetCharacterDataHandler(parser_.get(),
                                [](void* data, const char* text, int size) { self(data).text_.append(text, size); });
    if (XML_Parse(parser_.get(), xml.data(), static_cast<int>(xml.size()), XML_TRUE) != XML_STATUS_OK) {
      throw std::invalid_argument(!fault_.empty()
                                      ? fault_
                                      : fmt::format("{} at byte {}", XML_ErrorString(XML_GetErrorCode(parser_.get())),
                                                    XML_GetCurrentByteIndex(parser_.get())));
    }
    if (truncated_ && page_.next.empty()) throw std::invalid_argument("it is truncated, and names no next page");
    if (!truncated_) page_.next.clear();
    if (encoded_) {
      for (Object& object : page_.objects) decode(object.name);
      std::ranges::for_each(page_.folders, decode);
    }
    return std::move(page_);
  }

 private:
  static ListingParser& self(void* data) { return *static_cast<ListingParser*>(data); }

  static void decode(std::string& key) {
    std::ranges::replace(key, '+', ' ');
    key = percent_decoded(key);
  }

  void stop(const char* fault) {
    if (fault_.empty()) fault_ = fault;
    XML_StopParser(parser_.get(), XML_FALSE);
  }

  void open(std::string_view name) {
    elements_.emplace_back(name.substr(name.find(':') + 1));
    text_.clear();
    if (elements_[0] != "ListBucketResult") stop("it is another kind of document");
    if (elements_.size() > limits::depth) stop("it is nested too deep");
  }

  void close() {
    const std::string name = std::move(elements_.back());
    elements_.pop_back();
    if (elements_.size() == 1) {
      if (name == "IsTruncated") truncated_ = ascii_lowercase(text_) == "true";
      if (name == "NextContinuationToken") page_.next = text_;
      if (name == "EncodingType") encoded_ = text_ == "url";
      if (name == "Contents") add_object();
    } else if (elements_.size() == 2 && elements_[1] == "Contents") {
      if (name == "Key") object_.name = text_;
      if (name == "Size") size_ = whole_number(text_);
      if (name == "ETag") object_.tag = bare_tag(text_);
    } else if (elements_.size() == 2 && elements_[1] == "CommonPrefixes" && name == "Prefix") {
      page_.folders.push_back(text_);
    }
  }

  void add_object() {
    if (object_.name.empty() || !size_) return stop("an object in it has no key or no size");
    object_.size = *std::exchange(size_, std::nullopt);
    page_.objects.push_back(std::exchange(object_, {}));
  }

  std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser_{XML_ParserCreate(nullptr), XML_ParserFree};
  std::vector<std::string> elements_;  ///< The elements that are open.
  std::string text_;
  std::string fault_;
  Object object_;
  std::optional<uint64_t> size_;
  bool truncated_ = false;
  bool encoded_ = false;
  ListingPage page_;
};

}  // namespace

ListingPage ListingPage::parse(std::string_view xml) { return ListingParser().parse(xml); }

}  // namespace flowtrain::remote
