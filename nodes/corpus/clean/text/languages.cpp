#include "nodes/corpus/clean/text/languages.h"

#include <fmt/format.h>
#include <unicode/uloc.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <fstream>
#include <map>
#include <mutex>
#include <sstream>
#include <stdexcept>

#ifdef FLOWTRAIN_CLD2
#include <cld2/public/compact_lang_det.h>
#include <cld2/public/encodings.h>
#endif
#ifdef FLOWTRAIN_FASTTEXT
#include <fasttext/fasttext.h>
#endif

#include "nodes/common/text/utf8.h"

namespace flowtrain {

std::string language_code(std::string_view name) {
  // Models name the standard form of a language where people name the whole, and CLD2 has some withdrawn codes.
  static const std::map<std::string, std::string> usual{{"arb", "ar"}, {"azj", "az"}, {"cmn", "zh"}, {"ekk", "et"},
                                                        {"fil", "tl"}, {"iw", "he"},  {"jw", "jv"},  {"khk", "mn"},
                                                        {"lvs", "lv"}, {"nb", "no"},  {"npi", "ne"}, {"pes", "fa"},
                                                        {"swh", "sw"}, {"uzn", "uz"}, {"zsm", "ms"}};
  std::array<char, ULOC_LANG_CAPACITY> code{};
  UErrorCode status = U_ZERO_ERROR;
  uloc_getLanguage(std::string(name).c_str(), code.data(), code.size() - 1, &status);
  const auto found = usual.find(code.data());
  return found != usual.end() ? found->second : code.data();
}

#ifdef FLOWTRAIN_CLD2
LanguageTest cld2_test(const std::vector<std::string>& languages) {
  std::vector<bool> wanted(CLD2::NUM_LANGUAGES);
  CLD2::Language hint = CLD2::UNKNOWN_LANGUAGE;
  for (const std::string& name : languages) {
    const std::string code = language_code(name);
    bool known = false;
    for (int index = CLD2::NUM_LANGUAGES - 1; index >= 0; --index) {
      const auto language = static_cast<CLD2::Language>(index);
      // CLD2's code for the unknown languages of a script is xx.
      if (code.empty() || code == "xx" || language == CLD2::UNKNOWN_LANGUAGE ||
          language_code(CLD2::LanguageCode(language)) != code)
        continue;
      known = wanted[index] = true;
      hint = language;
      // CLD2 itself lists the languages that it cannot well tell apart.
      const int close = CLD2::LanguageCloseSet(language);
      for (int other = 0; close != 0 && other < CLD2::NUM_LANGUAGES; ++other) {
        if (CLD2::LanguageCloseSet(static_cast<CLD2::Language>(other)) == close) wanted[other] = true;
      }
    }
    if (!known)
      throw std::invalid_argument(
          fmt::format("CLD2 knows no language {}.\n  Give an ISO 639 code such as \"de\", or name a fastText `model`.",
                      toml_string(name)));
  }
  const CLD2::CLDHints hints{nullptr, nullptr, CLD2::UNKNOWN_ENCODING,
                             languages.size() == 1 ? hint : CLD2::UNKNOWN_LANGUAGE};
  return [wanted, hints](std::string_view text) {
    constexpr int least_percent = 34;
    // CLD2 may read a few bytes past the end.
    const std::string padded = std::string(text) + std::string(4, '\0');
    std::array<CLD2::Language, 3> found{};
    std::array<int, 3> percents{};
    std::array<double, 3> scores{};
    int bytes = 0;
    bool reliable = false;
    CLD2::ExtDetectLanguageSummary(padded.data(), static_cast<int>(text.size()), true, &hints, 0, found.data(),
                                   percents.data(), scores.data(), nullptr, &bytes, &reliable);
    if (!reliable || found[0] == CLD2::UNKNOWN_LANGUAGE || wanted[found[0]]) return false;
    return !wanted[found[1]] || percents[1] < least_percent;
  };
}
#else
LanguageTest cld2_test(const std::vector<std::string>& /*languages*/) {
  throw std::invalid_argument(
      "this build has no CLD2.\n  Install libcld2-dev and build again, or name a fastText `model`.");
}
#endif

#ifdef FLOWTRAIN_FASTTEXT
namespace {

class FastTextClassifier final : public Classifier {
 public:
  explicit FastTextClassifier(const std::string& path) try {
    constexpr int32_t magic = 793712314;
    std::ifstream file;
    // Without exceptions, fastText reads for ever at the end of a file that is cut short.
    file.exceptions(std::ios::failbit | std::ios::badbit | std::ios::eofbit);
    file.open(path, std::ios::binary);
    std::array<int32_t, 2> head{};
    file.read(reinterpret_cast<char*>(head.data()), sizeof(head));
    if (head[0] != magic || head[1] > 12) throw std::runtime_error("it begins otherwise");
    model_.read(file, head[1]);
    if (model_.getArgs().model != fasttext::model_name::sup) throw std::runtime_error("it holds word vectors");
    const std::string prefix = model_.getArgs().label;
    for (int32_t index = 0; index < model_.getDictionary()->nlabels(); ++index) {
      const std::string label = model_.getDictionary()->getLabel(index);
      labels_.push_back(label.substr(label.starts_with(prefix) ? prefix.size() : 0));
    }
  } catch (const std::exception& error) {
    const bool cut = dynamic_cast<const std::ios::failure*>(&error) != nullptr;
    throw std::invalid_argument(
        fmt::format("{} is no whole fastText classifier: {}.\n  Name a supervised .bin or .ftz file.", path,
                    cut ? "it ends too soon" : error.what()));
  }

  const std::vector<std::string>& labels() const override { return labels_; }

  std::vector<Guess> guess(std::string_view text, size_t count) const override {
    std::string line(text);
    std::ranges::replace(line, '\n', ' ');
    std::istringstream stream(line + '\n');
    std::vector<int32_t> words;
    std::vector<int32_t> ignored;
    model_.getDictionary()->getLine(stream, words, ignored);
    fasttext::Predictions predictions;
    model_.predict(static_cast<int32_t>(count), words, predictions);
    std::vector<Guess> guesses;
    guesses.reserve(predictions.size());
    for (const auto& [log_probability, label] : predictions)
      guesses.push_back({std::min(1.F, std::exp(log_probability)), static_cast<size_t>(label)});
    return guesses;
  }

 private:
  struct Loadable : fasttext::FastText {
    void read(std::istream& file, int32_t file_version) {
      version = file_version;
      loadModel(file);
    }
  };

  Loadable model_;
  std::vector<std::string> labels_;
};

}  // namespace

std::shared_ptr<const Classifier> Classifier::load(const std::string& path) {
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<const Classifier>> loaded;
  const std::lock_guard lock(mutex);
  std::shared_ptr<const Classifier> model = loaded[path].lock();
  if (!model) loaded[path] = model = std::make_shared<FastTextClassifier>(path);
  return model;
}
#else
std::shared_ptr<const Classifier> Classifier::load(const std::string& /*path*/) {
  throw std::invalid_argument("this build has no fastText.\n  Install libfasttext-dev, and build again.");
}
#endif

}  // namespace flowtrain
