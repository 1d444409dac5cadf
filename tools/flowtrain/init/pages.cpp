// The sample crawl: invented pages of prose, and pages with each kind of fault that cleaning removes.

#include <fmt/format.h>

#include <array>

#include "gpu/random.h"
#include "nodes/common/io/gzip.h"
#include "tools/flowtrain/init/corpora.h"

namespace flowtrain {
namespace {

constexpr std::array workers{"baker",  "sailor", "teacher", "farmer", "painter", "doctor", "driver", "weaver",
                             "keeper", "miller", "singer",  "tailor", "mason",   "porter", "clerk",  "gardener"};
constexpr std::array deeds{"carried", "mended",   "painted", "borrowed", "found", "sold",    "weighed", "hid",
                           "counted", "polished", "opened",  "returned", "lost",  "wrapped", "moved",   "bought"};
constexpr std::array qualities{"heavy", "narrow", "yellow", "broken", "wooden", "round",  "modern",  "plain",
                               "small", "dusty",  "silver", "spare",  "bright", "costly", "crooked", "damp"};
constexpr std::array things{"basket", "ladder", "lantern", "kettle", "barrel", "blanket", "mirror", "saddle",
                            "bucket", "clock",  "hammer",  "ledger", "anchor", "carpet",  "violin", "trunk"};
constexpr std::array places{"near the harbour", "behind a mill",    "with great care",  "before sunrise",
                            "at the market",    "during a storm",   "beside the river", "after supper",
                            "to pay a debt",    "without any help", "inside the barn",  "on a whim"};

class PageWriter {
 public:
  /// Each sentence has a line of its own. Line breaks are spelled as in JSON.
  std::string prose(uint64_t sentences) {
    std::vector<std::string> lines(sentences);
    for (std::string& line : lines) {
      // A list in braces is evaluated in order, which a call's arguments are not.
      const std::array words{any(workers), any(deeds), any(qualities), any(things),
                             any(places),  any(deeds), any(things)};
      line = fmt::format("The {} {} a {} {} {} and {} that {}.", words[0], words[1], words[2], words[3], words[4],
                         words[5], words[6]);
    }
    return fmt::format("{}", fmt::join(lines, "\\n"));
  }

  std::string menu() {
    std::string text = "Home";
    for (int entry = 0; entry < 40; ++entry) text += fmt::format(" | {}", any(entry % 2 == 0 ? qualities : things));
    return text;
  }

  std::string spam() {
    const std::string line = fmt::format("Buy the best {} today and save money.\\n", any(things));
    std::string text;
    for (int copy = 0; copy < 12; ++copy) text += line;
    return text;
  }

  uint64_t below(uint64_t bound) { return random_.below(draws_++, bound); }

 private:
  template <size_t Size>
  const char* any(const std::array<const char*, Size>& words) {
    return words.at(below(Size));
  }

  Random random_{0, "pages"};
  uint64_t draws_ = 0;
};

}  // namespace

SampleFiles cleaning_corpus() {
  PageWriter writer;
  std::vector<std::string> good{writer.prose(12)};
  const auto next_page = [&]() -> std::string {
    switch (writer.below(20)) {
      case 0:
      case 1: return writer.menu();
      case 2: return writer.spam();
      case 3: return writer.prose(8) + "\\nfunction track() { return visitor; }";
      case 4:
      case 5: return good[writer.below(good.size())];
      case 6: return good[writer.below(good.size())] + "\\nThanks for reading this story.";
      default: return good.emplace_back(writer.prose(8 + writer.below(12)));
    }
  };
  SampleFiles files;
  for (int shard = 0; shard < 2; ++shard) {
    std::string lines;
    for (int page = 0; page < 1000; ++page)
      lines += fmt::format("{{\"url\": \"https://example.org/{}/{}\", \"text\": \"{}\"}}\n", shard, page, next_page());
    files.emplace_back(fmt::format("data/pages-{}.jsonl.gz", shard), gzip(lines));
  }
  return files;
}

}  // namespace flowtrain
