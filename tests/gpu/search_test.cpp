#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "gpu/cpu/cpu_backend.h"
#include "gpu/search/beams.h"
#include "tests/gpu/tiny_model.h"

namespace flowtrain::gpu {
namespace {

using Ids = std::vector<int32_t>;

/// With few enough tokens that searches often end. Untied, so that a token does not mostly predict itself.
std::vector<Replica::Options> searched_models(int64_t vocabulary) {
  std::vector<Replica::Options> models = tiny_models();
  for (Replica::Options& options : models) {
    options.model.vocabulary = vocabulary;
    options.model.tie_embeddings = false;
  }
  return models;
}

/// A hypothesis and its log-probability.
using Scored = std::pair<double, Ids>;

std::vector<Scored> extensions_of(Replica& replica, const SearchRequest& request, const std::vector<Scored>& open,
                                  int32_t vocabulary) {
  std::vector<Scored> extensions;
  for (const Scored& parent : open) {
    for (int32_t token = 0; token < vocabulary; ++token) {
      Ids tokens = parent.second;
      tokens.push_back(token);
      extensions.emplace_back(-score(replica, request, tokens).nll, tokens);
    }
  }
  std::ranges::sort(extensions, std::greater());
  return extensions;
}

/// Beam search as docs/reference/gpu.md defines it, with a whole forward pass for every extension.
Ids search_plainly(Replica& replica, const SearchRequest& request, size_t beam, float penalty, int32_t vocabulary) {
  std::vector<Scored> open{{}};
  std::vector<Scored> finished;
  for (int64_t length = 1; !open.empty(); ++length) {
    const std::vector<Scored> extensions = extensions_of(replica, request, open, vocabulary);
    const double divisor = std::pow(length, penalty);
    open.clear();
    for (size_t rank = 0; rank < extensions.size(); ++rank) {
      const auto& [log_probability, tokens] = extensions[rank];
      const bool ends = tokens.back() == tiny_end || length == request.most_tokens;
      if (ends && rank < beam) finished.emplace_back(log_probability / divisor, tokens);
      if (!ends && open.size() < beam) open.push_back(extensions[rank]);
    }
    if (finished.size() >= beam && !open.empty() && open[0].first / divisor <= std::ranges::max(finished).first) break;
  }
  return std::ranges::max(finished).second;
}

TEST(Search, GreedyTakesWhatWholeForwardPassesFindLikeliest) {
  int ended_early = 0;
  for (const Replica::Options& options : searched_models(7)) {
    Replica replica(make_cpu_backend(3), options);
    const std::vector<SearchRequest> requests = random_requests(options.model, 30, 14);
    const std::vector<Ids> results = best_tokens(replica, requests, {.end_token = tiny_end});
    for (size_t i = 0; i < requests.size(); ++i) {
      EXPECT_EQ(std::ranges::count(results[i], tiny_end), 0);
      const Ids tokens = ended(results[i], requests[i]);
      EXPECT_LE(std::ssize(tokens), requests[i].most_tokens);
      EXPECT_EQ(score(replica, requests[i], tokens).correct, tokens.size());
      ended_early += tokens.size() > 1 && tokens.back() == tiny_end ? 1 : 0;
    }
  }
  EXPECT_GT(ended_early, 5);
}

TEST(Search, ABeamFindsWhatItsDefinitionDoes) {
  int unlike_greedy = 0;
  for (const Replica::Options& options : searched_models(6)) {
    Replica replica(make_cpu_backend(2), options);
    const std::vector<SearchRequest> requests = random_requests(options.model, 6, 8);
    const std::vector<Ids> greedy = best_tokens(replica, requests, {.end_token = tiny_end});
    const std::vector<Ids> results = best_tokens(replica, requests, {.end_token = tiny_end, .beam = 3});
    for (size_t i = 0; i < requests.size(); ++i) {
      EXPECT_EQ(ended(results[i], requests[i]), search_plainly(replica, requests[i], 3, 1, 6));
      unlike_greedy += results[i] != greedy[i] ? 1 : 0;
    }
  }
  EXPECT_GT(unlike_greedy, 3);
}

TEST(Search, RequestsThatJoinAsOthersEndGetWhatTheyGetAlone) {
  for (const Replica::Options& options : searched_models(7)) {
    Replica replica(make_cpu_backend(2), options);
    const std::vector<SearchRequest> requests = random_requests(options.model, 40, 10);
    // So wide a beam leaves seats for only a few requests at a time.
    const SearchOptions search{.end_token = tiny_end, .beam = 40};
    const std::vector<SearchResults> together = replica.search(requests, search);
    for (size_t i = 0; i < requests.size(); i += 3)
      EXPECT_NEAR(together[i][0].score, replica.search({&requests[i], 1}, search)[0][0].score, 1e-4) << i;
  }
}

TEST(Search, AShortlistBindsItsOwnRequestAlone) {
  for (const Replica::Options& options : searched_models(7)) {
    Replica replica(make_cpu_backend(2), options);
    std::vector<SearchRequest> requests = random_requests(options.model, 12, 10);
    for (const SearchOptions& search : {SearchOptions{tiny_end}, SearchOptions{tiny_end, 3},
                                        SearchOptions{.end_token = tiny_end, .temperature = 2}}) {
      for (SearchRequest& request : requests) request.shortlist.clear();
      const std::vector<Ids> free = best_tokens(replica, requests, search);
      for (size_t i = 0; i < requests.size(); ++i) {
        for (int32_t token = 0; token < 7; ++token) {
          if (i % 2 == 0 || token == tiny_end || token == 5) requests[i].shortlist.push_back(token);
        }
      }
      const std::vector<Ids> bound = best_tokens(replica, requests, search);
      for (size_t i = 0; i < requests.size(); ++i)
        EXPECT_EQ(bound[i], i % 2 == 0 ? free[i] : Ids(bound[i].size(), 5)) << i;
    }
  }
}

TEST(Search, Int8ScoresALineTheSameBesideAnyOthers) {
  for (const Replica::Options& options : searched_models(7)) {
    if (options.model.recurrent()) continue;
    Replica exact(make_cpu_backend(2), options);
    Replica rounded(make_cpu_backend(2, DType::i8), options);
    const std::vector<SearchRequest> requests = random_requests(options.model, 20, 10);
    const std::vector<SearchResults> together = rounded.search(requests, {tiny_end});
    for (size_t i = 0; i < requests.size(); ++i) {
      const SearchResult& found = together[i][0];
      EXPECT_EQ(rounded.search({&requests[i], 1}, {tiny_end})[0][0].tokens, found.tokens);
      const double wanted = -score(exact, requests[i], ended(found.tokens, requests[i])).nll;
      EXPECT_NEAR(found.log_probability, wanted, 0.05 + 0.05 * std::abs(wanted));
      EXPECT_NE(found.log_probability, wanted);
    }
  }
}

TEST(Search, AWideBeamFindsTheBestOfAllSequences) {
  for (const Replica::Options& options : searched_models(4)) {
    Replica replica(make_cpu_backend(1), options);
    for (const SearchRequest& request : random_requests(options.model, 3, 4)) {
      std::vector<Scored> all;
      for (std::vector<Scored> open{{}}; !open.empty();) {
        for (const Scored& next : extensions_of(replica, request, std::exchange(open, {}), 4)) {
          const bool ends = next.second.back() == tiny_end || std::ssize(next.second) == request.most_tokens;
          (ends ? all : open).push_back(next);
        }
      }
      for (const float penalty : {0.0F, 0.6F, 2.0F}) {
        const auto normalized = [&](const Scored& one) { return one.first / std::pow(one.second.size(), penalty); };
        const Ids found = best_tokens(replica, {&request, 1}, {tiny_end, 256, penalty})[0];
        EXPECT_EQ(ended(found, request), std::ranges::max(all, {}, normalized).second) << penalty;
      }
    }
  }
}

TEST(Search, AnNBestListBeginsWithTheBestAndHasTheScoresOfWholePasses) {
  for (const Replica::Options& options : searched_models(6)) {
    Replica replica(make_cpu_backend(1), options);
    const std::vector<SearchRequest> requests = random_requests(options.model, 4, 8);
    const std::vector<Ids> best = best_tokens(replica, requests, {.end_token = tiny_end, .beam = 4});
    const std::vector<SearchResults> lists = replica.search(requests, {.end_token = tiny_end, .beam = 4, .n_best = 3});
    for (size_t i = 0; i < requests.size(); ++i) {
      ASSERT_EQ(lists[i].size(), 3);
      EXPECT_EQ(lists[i][0].tokens, best[i]);
      EXPECT_NE(lists[i][1].tokens, best[i]);
      EXPECT_TRUE(std::ranges::is_sorted(lists[i], std::greater(), &SearchResult::score));
      for (const SearchResult& result : lists[i]) {
        const Ids tokens = ended(result.tokens, requests[i]);
        EXPECT_NEAR(result.log_probability, -score(replica, requests[i], tokens).nll, 1e-3);
        EXPECT_NEAR(result.score, result.log_probability / std::ssize(tokens), 1e-5);
      }
    }
  }
}

TEST(Search, TopKDrawsAmongTheLikeliestTokensByTheirProbabilities) {
  const Replica::Options options = searched_models(6)[2];
  Replica replica(make_cpu_backend(1), options);
  constexpr int draws = 2000;
  std::vector<SearchRequest> requests(draws, {.prompt = {2, 0}, .most_tokens = 1});
  for (int i = 0; i < draws; ++i) requests[i].number = i;
  std::vector<double> shares(6);
  for (const Ids& tokens : best_tokens(replica, requests, {.end_token = tiny_end, .temperature = 1, .top_k = 2}))
    shares[ended(tokens, requests[0])[0]] += 1.0 / draws;
  std::vector<std::pair<double, int32_t>> ranked;
  ranked.reserve(shares.size());
  for (int32_t token = 0; token < 6; ++token)
    ranked.emplace_back(std::exp(-score(replica, requests[0], {token}).nll), token);
  std::ranges::sort(ranked, std::greater());
  EXPECT_NEAR(shares[ranked[0].second] + shares[ranked[1].second], 1, 1e-9);
  EXPECT_NEAR(shares[ranked[0].second], ranked[0].first / (ranked[0].first + ranked[1].first), 0.04);
}

TEST(Search, ResultsKeepTheirOrderAndIgnoreTheBatching) {
  const Replica::Options options = searched_models(7).front();
  Replica replica(make_cpu_backend(2), options);
  // More than one batch holds, and some that may have no token.
  std::vector<SearchRequest> requests = random_requests(options.model, 600, 5);
  requests[0].most_tokens = requests[301].most_tokens = 0;
  for (const SearchOptions& search :
       {SearchOptions{.end_token = tiny_end, .beam = 2}, SearchOptions{.end_token = tiny_end, .temperature = 1}}) {
    const std::vector<Ids> results = best_tokens(replica, requests, search);
    EXPECT_TRUE(results[0].empty());
    for (size_t i = 0; i < requests.size(); i += 7) {
      EXPECT_EQ(results[i], best_tokens(replica, {&requests[i], 1}, search)[0]) << i;
    }
  }
  EXPECT_TRUE(best_tokens(replica, {}, {}).empty());
}

TEST(Search, NeverChoosesABannedToken) {
  Replica replica(make_cpu_backend(1), searched_models(4).front());
  const std::vector<SearchRequest> requests = random_requests(searched_models(4).front().model, 20, 6);
  for (SearchOptions search : {SearchOptions{.end_token = tiny_end}, SearchOptions{tiny_end, 3},
                               SearchOptions{.end_token = tiny_end, .temperature = 1}}) {
    std::map<int32_t, int> counts;
    for (const Ids& tokens : best_tokens(replica, requests, search)) {
      for (const int32_t token : tokens) ++counts[token];
    }
    ASSERT_FALSE(counts.empty());
    search.banned_tokens = {
        std::ranges::max_element(counts, {}, [](const auto& count) { return count.second; })->first};
    for (const Ids& tokens : best_tokens(replica, requests, search))
      EXPECT_EQ(std::ranges::count(tokens, search.banned_tokens[0]), 0);
  }
}

TEST(Search, MayGoOnPastTheEndToken) {
  const Replica::Options options = searched_models(3)[1];
  Replica replica(make_cpu_backend(1), options);
  const SearchRequest request{.most_tokens = tiny_length};
  const Ids tokens =
      best_tokens(replica, {&request, 1}, {.end_token = tiny_end, .temperature = 5, .stop_at_end = false})[0];
  EXPECT_EQ(std::ssize(tokens), tiny_length);
  EXPECT_GT(std::ranges::count(tokens, tiny_end), 1);
}

TEST(Search, SamplesSequencesAsOftenAsTheModelExpectsThem) {
  const Replica::Options options = searched_models(3)[2];
  Replica replica(make_cpu_backend(2), options);
  constexpr int draws = 4000;
  std::vector<SearchRequest> requests(draws, {.prompt = {2, 0}, .most_tokens = 2});
  for (int i = 0; i < draws; ++i) requests[i].number = i;
  const SearchOptions search{.end_token = tiny_end, .temperature = 1, .random = Random(1, "sample")};
  std::map<Ids, double> shares;
  for (const Ids& tokens : best_tokens(replica, requests, search)) shares[ended(tokens, requests[0])] += 1.0 / draws;
  double covered = 0;
  for (const auto& [tokens, share] : shares) {
    const double probability = std::exp(-score(replica, requests[0], tokens).nll);
    EXPECT_NEAR(share, probability, 4 * std::sqrt(probability / draws));
    covered += probability;
  }
  EXPECT_GT(covered, 0.995);
}

TEST(Search, TemperatureAndTopPShapeTheDraw) {
  const std::vector<float> logits{std::log(0.1F), std::log(0.4F), -INFINITY, std::log(0.2F), std::log(0.3F)};
  const auto expect_counts = [&](const SearchOptions& options, const std::vector<int>& wanted) {
    const int total = std::accumulate(wanted.begin(), wanted.end(), 0);
    std::vector<int> counts(logits.size());
    for (int i = 0; i < total; ++i) ++counts[draw_token(logits, options, (i + 0.5) / total)];
    EXPECT_EQ(counts, wanted);
  };
  expect_counts({.temperature = 1}, {10, 40, 0, 20, 30});
  expect_counts({.temperature = 0.5F}, {10, 160, 0, 40, 90});
  expect_counts({.temperature = 1, .top_p = 0.75F}, {0, 40, 0, 20, 30});
  expect_counts({.temperature = 0.5F, .top_p = 0.75F}, {0, 160, 0, 0, 90});
  expect_counts({.temperature = 1, .top_p = 1e-9F}, {0, 50, 0, 0, 0});
  expect_counts({.temperature = 1e-30F}, {0, 50, 0, 0, 0});
}

TEST(Search, LeavesTrainingAsItWas) {
  for (const Replica::Options& options : tiny_models()) {
    Replica searching(make_cpu_backend(1), options);
    Replica unbroken(make_cpu_backend(1), options);
    ASSERT_TRUE(searching.try_micro_tokens(100, tiny_length));
    const int64_t bytes = searching.activation_bytes();
    for (int step = 0; step < 2; ++step) {
      searching.search(random_requests(options.model, 3, 5), {.end_token = tiny_end, .beam = 2});
      for (Replica* replica : {&searching, &unbroken}) train(*replica, random_batch(options.model, 4, step), step);
    }
    EXPECT_EQ(weights_of(searching), weights_of(unbroken));
    EXPECT_EQ(searching.activation_bytes(), bytes);
  }
}

TEST(Search, EndsWithTokensOfTheVocabularyWhenTheWeightsAreNotFinite) {
  const Replica::Options options = tiny_models().front();
  Replica replica(make_cpu_backend(1), options);
  std::vector<HostTensor> weights = replica.snapshot().weights;
  weights.back().values[0] = NAN;
  replica.load_weights(weights);
  for (const SearchOptions& search : {SearchOptions{.end_token = tiny_end}, SearchOptions{tiny_end, 4},
                                      SearchOptions{.end_token = tiny_end, .temperature = 1, .top_p = 0.5F}}) {
    for (const Ids& tokens : best_tokens(replica, random_requests(options.model, 3, 6), search)) {
      EXPECT_TRUE(std::ranges::all_of(tokens, [&](int32_t id) { return id >= 0 && id < options.model.vocabulary; }));
    }
  }
}

TEST(Search, RefusesWhatItCannotDo) {
  Replica replica(make_cpu_backend(1), tiny_models()[1]);
  const auto search = [&](const SearchRequest& request, SearchOptions options) {
    options.stop_at_end = false;
    best_tokens(replica, {&request, 1}, options);
  };
  EXPECT_THROW(search({.most_tokens = 1}, {.beam = 0}), std::invalid_argument);
  EXPECT_THROW(search({.most_tokens = 1}, {.beam = 2, .temperature = 1}), std::invalid_argument);
  EXPECT_THROW(search({.most_tokens = 1}, {.top_p = 0}), std::invalid_argument);
  EXPECT_THROW(search({.prompt = {29}, .most_tokens = 1}, {}), std::invalid_argument);
  EXPECT_THROW(search({.source = {1}, .most_tokens = 1}, {}), std::invalid_argument);
  EXPECT_THROW(search({.prompt = {3}, .most_tokens = tiny_length}, {}), std::invalid_argument);
  EXPECT_THROW(search({.most_tokens = INT64_MAX}, {.beam = 4}), OutOfMemory);
}

}  // namespace
}  // namespace flowtrain::gpu
