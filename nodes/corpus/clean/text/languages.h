#pragma once

// Languages are named and told apart here: by CLD2, which needs no model file, or by a fastText model.

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace flowtrain {

/// The shortest code of a language, without its script or region: "de" for "deu_Latn" and for "de-AT".
std::string language_code(std::string_view name);

/// Says whether a text is surely in none of some languages. Thread-safe.
using LanguageTest = std::function<bool(std::string_view text)>;

/// Throws std::invalid_argument, with the cause and the way out, for a language that CLD2 lacks, or a build without it.
LanguageTest cld2_test(const std::vector<std::string>& languages);

/// A supervised fastText model. Thread-safe.
class Classifier {
 public:
  struct Guess {
    float probability = 0;
    size_t label = 0;  ///< An index into `labels`.
  };

  /// Loads the file, or shares it with whoever has. Throws std::invalid_argument with the cause and the way out.
  static std::shared_ptr<const Classifier> load(const std::string& path);
  virtual ~Classifier() = default;

  /// The labels, without fastText's prefix.
  virtual const std::vector<std::string>& labels() const = 0;
  /// The `count` likeliest labels, the likeliest first.
  virtual std::vector<Guess> guess(std::string_view text, size_t count) const = 0;
};

}  // namespace flowtrain
