// The sample task: dates written out in words, to ISO 8601.

#include <fmt/core.h>

#include <array>
#include <chrono>

#include "gpu/random.h"
#include "nodes/common/errors.h"
#include "nodes/common/io/file_system.h"
#include "nodes/common/io/gzip.h"
#include "tools/flowtrain/commands.h"

namespace flowtrain {
namespace {

constexpr std::string_view sample_job =
#include "sample_job.inc"
    ;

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

/// The files by name. No date comes twice, so the held-out set shares no line with the training set.
std::vector<std::pair<std::string, std::string>> sample_files() {
  using std::chrono::sys_days;
  using std::chrono::year;
  std::vector<sys_days> dates;
  for (sys_days day = year(1900) / 1 / 1; day < sys_days(year(2100) / 1 / 1); day += std::chrono::days(1))
    dates.push_back(day);
  constexpr Random random(0, "sample");
  random.shuffle(std::span(dates));

  std::vector<std::pair<std::string, std::string>> files;
  for (const auto& [name, count] : {std::pair("train", 20000), std::pair("valid", 500)}) {
    std::string words;
    std::string iso;
    for (int line = 0; line < count; ++line, dates.pop_back()) {
      const std::chrono::year_month_day date(dates.back());
      words += date_in_words(dates.back(), random.fork("style").bits(dates.size())) + "\n";
      iso += fmt::format("{}-{:02}-{:02}\n", static_cast<int>(date.year()), static_cast<unsigned>(date.month()),
                         static_cast<unsigned>(date.day()));
    }
    files.emplace_back(fmt::format("data/{}.words.gz", name), gzip(words));
    files.emplace_back(fmt::format("data/{}.iso.gz", name), gzip(iso));
  }
  files.emplace_back("job.toml", sample_job);
  return files;
}

}  // namespace

int init_command(const Path& folder) {
  const auto files = sample_files();
  for (const auto& [name, content] : files) {
    const Path path = folder / name;
    if (!std::filesystem::exists(path) || (std::filesystem::is_regular_file(path) && read_file(path) == content))
      continue;
    throw UsageError(
        fmt::format("{} exists, and init overwrites nothing.\n  Name another folder, as `flowtrain init sample`.",
                    path.lexically_normal().string()));
  }
  FileSystem file_system;
  file_system.make_folder(folder / "data");
  for (const auto& [name, content] : files) file_system.replace(folder / name, content);
  print(fmt::format(
      "wrote {0} and its corpus, which turns dates in words into ISO dates\nTrain it with: flowtrain run {0}\n",
      (folder / "job.toml").lexically_normal().string()));
  return 0;
}

}  // namespace flowtrain
