// The sample task: dates written out in words, to ISO 8601.

#include <fmt/format.h>

#include <array>
#include <chrono>

#include "gpu/random.h"
#include "nodes/common/io/gzip.h"
#include "nodes/corpus/blocks.h"
#include "tools/flowtrain/init/corpora.h"

namespace flowtrain {
namespace {

constexpr std::array months{"January", "February", "March",     "April",   "May",      "June",
                            "July",    "August",   "September", "October", "November", "December"};
constexpr std::array weekdays{"Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"};
constexpr std::array units{"",         "one",     "two",     "three",     "four",     "five",    "six",
                           "seven",    "eight",   "nine",    "ten",       "eleven",   "twelve",  "thirteen",
                           "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"};
constexpr std::array tens{"", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"};
constexpr std::array ordinals{"",           "first",      "second",     "third",     "fourth",    "fifth",
                              "sixth",      "seventh",    "eighth",     "ninth",     "tenth",     "eleventh",
                              "twelfth",    "thirteenth", "fourteenth", "fifteenth", "sixteenth", "seventeenth",
                              "eighteenth", "nineteenth", "twentieth"};

/// From 1 to 99.
std::string number_in_words(unsigned number) {
  if (number < 20) return units.at(number);
  return number % 10 == 0 ? tens.at(number / 10) : fmt::format("{}-{}", tens.at(number / 10), units.at(number % 10));
}

std::string day_in_words(unsigned day) {
  if (day <= 20) return ordinals.at(day);
  return day == 30 ? "thirtieth" : fmt::format("{}-{}", tens.at(day / 10), ordinals.at(day % 10));
}

std::string year_in_words(unsigned year) {
  if (year == 2000) return "two thousand";
  const unsigned rest = year % 100;
  const std::string century = number_in_words(year / 100);
  return rest == 0 ? century + " hundred" : century + (rest < 10 ? " oh " : " ") + number_in_words(rest);
}

std::string date_in_words(std::chrono::sys_days when, uint64_t style) {
  const std::chrono::year_month_day date(when);
  const std::string day = day_in_words(static_cast<unsigned>(date.day()));
  const char* month = months.at(static_cast<unsigned>(date.month()) - 1);
  const std::string year = year_in_words(static_cast<int>(date.year()));
  const std::string weekday =
      style / 2 % 2 == 0 ? "" : fmt::format("{}, ", weekdays.at(std::chrono::weekday(when).c_encoding()));
  return style % 2 == 0 ? fmt::format("{}the {} of {}, {}", weekday, day, month, year)
                        : fmt::format("{}{} {}, {}", weekday, month, day, year);
}

/// Gives dates at random. None comes twice, so the held-out set shares no line with the training set.
class Dates {
 public:
  struct Date {
    std::string words;
    std::string iso;
  };

  Dates() {
    using std::chrono::sys_days;
    using std::chrono::year;
    for (sys_days day = year(1900) / 1 / 1; day < sys_days(year(2100) / 1 / 1); day += std::chrono::days(1))
      left_.push_back(day);
    random_.shuffle(std::span(left_));
  }

  /// `separator` stands between the year, the month and the day.
  Date next(char separator) {
    const std::chrono::year_month_day date(left_.back());
    Date result{date_in_words(left_.back(), random_.fork("style").bits(left_.size())),
                fmt::format("{1}{0}{2:02}{0}{3:02}", separator, static_cast<int>(date.year()),
                            static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()))};
    left_.pop_back();
    return result;
  }

 private:
  Random random_{0, "sample"};
  std::vector<std::chrono::sys_days> left_;
};

/// Links each word of a date to the year, the month or the day, which are the words 0, 1 and 2 of its target.
std::string links_of_date(std::string_view words) {
  const size_t year_start = words.rfind(',');
  std::vector<std::string> links;
  int number = 0;
  for_each_part(words, ' ', [&](std::string_view word) {
    const bool in_year = static_cast<size_t>(word.data() - words.data()) > year_start;
    if (word.ends_with(',')) word.remove_suffix(1);
    if (word != "the" && word != "of" && std::ranges::count(weekdays, word) == 0)
      links.push_back(fmt::format("{}-{}", number, in_year ? 0 : std::ranges::count(months, word) > 0 ? 1 : 2));
    ++number;
  });
  return fmt::format("{}", fmt::join(links, " "));
}

}  // namespace

SampleFiles translation_corpus() {
  Dates dates;
  SampleFiles files;
  for (const auto& [name, count] : {std::pair("train", 20000), std::pair("valid", 500)}) {
    std::string words;
    std::string iso;
    for (int line = 0; line < count; ++line) {
      const Dates::Date date = dates.next('-');
      words += date.words + "\n";
      iso += date.iso + "\n";
    }
    files.emplace_back(fmt::format("data/{}.words.gz", name), gzip(words));
    files.emplace_back(fmt::format("data/{}.iso.gz", name), gzip(iso));
  }
  return files;
}

SampleFiles distillation_corpus() {
  Dates dates;
  SampleFiles files;
  const auto add = [&](const char* name, int count, const auto& line_of) {
    std::string text;
    for (int line = 0; line < count; ++line) text += line_of(dates.next(' ')) + "\n";
    files.emplace_back(name, gzip(text));
  };
  add("data/parallel.tsv.gz", 8000, [](const Dates::Date& date) {
    return fmt::format("{}\t{}\t{}", date.words, date.iso, links_of_date(date.words));
  });
  add("data/valid.tsv.gz", 300, [](const Dates::Date& date) { return date.words + "\t" + date.iso; });
  add("data/mono.source.gz", 8000, [](const Dates::Date& date) { return date.words; });
  add("data/mono.target.gz", 4000, [](const Dates::Date& date) { return date.iso; });
  return files;
}

SampleFiles pretraining_corpus() {
  Dates dates;
  const Random random(0, "documents");
  uint64_t draws = 0;
  const auto documents = [&](int count, uint64_t most_sentences) {
    std::string lines;
    for (int line = 0; line < count; ++line) {
      std::vector<std::string> sentences(1 + random.below(draws++, most_sentences));
      for (std::string& sentence : sentences) {
        const Dates::Date date = dates.next('-');
        sentence = fmt::format("Today is {}, or {}.", date.words, date.iso);
      }
      lines += fmt::format("{{\"text\": \"{}\"}}\n", fmt::join(sentences, " "));
    }
    return gzip(lines);
  };
  SampleFiles files;
  for (int shard = 0; shard < 3; ++shard)
    files.emplace_back(fmt::format("data/diaries-{}.jsonl.gz", shard), documents(1000, 20));
  files.emplace_back("data/notes.jsonl.gz", documents(12000, 1));
  files.emplace_back("data/valid.jsonl.gz", documents(100, 20));
  std::string quiz;
  for (int question = 0; question < 100; ++question) {
    const std::array asked{dates.next('-'), dates.next('-'), dates.next('-'), dates.next('-')};
    quiz += fmt::format(R"({{"question": "Today is {}, or", "choices": ["{}", "{}", "{}", "{}"], "answer": {}}})",
                        asked.at(question % 4).words, asked[0].iso, asked[1].iso, asked[2].iso, asked[3].iso,
                        question % 4) +
            "\n";
  }
  files.emplace_back("data/quiz.jsonl.gz", gzip(quiz));
  return files;
}

SampleFiles chat_corpus() {
  Dates dates;
  std::string chats;
  for (int chat = 0; chat < 300; ++chat) {
    const Dates::Date date = dates.next('-');
    chats += fmt::format(
        R"({{"messages": [{{"role": "user", "content": "File this under {}."}}, {{"role": "assistant", "content": "Filed: {}"}}]}})"
        "\n",
        date.words, date.iso);
  }
  return {{"data/chats.jsonl", chats}};
}

}  // namespace flowtrain
