// Corpora at http:// and https:// addresses.

#include "tests/support/packing.h"
#include "tests/tools/addresses/hosting.h"

namespace flowtrain::test {
namespace {

class Web : public Hosting {
 protected:
  std::string at(const std::string& name) const { return server.url() + "/" + name; }

  /// It is several times what a small budget reads ahead.
  const std::string text = numbered_text(1500000);
  const Words small_budget{"resources.memory=4 MiB"};
};

TEST_F(Web, EveryPackingReadsAsOnDisk) {
  const std::string lines = numbered_text(100000);
  for (const std::string& packing : packings) site.files["a." + packing] = packed(packing, lines);
  for (const std::string& packing : packings) EXPECT_TRUE(feeds(at("a." + packing), lines));
}

TEST_F(Web, BracesNameShardsInNaturalOrder) {
  site.files = {{"p-08", "a\n"}, {"p-09", ""}, {"p-10", "c\n"}, {"q2", "d\n"}, {"q10", "e\n"}, {"é f", "f\n"}};
  EXPECT_TRUE(feeds(at("p-{08..10}"), "a\nc\n"));
  EXPECT_TRUE(feeds(at("{q{10,2},p-08}"), "a\nd\ne\n"));
  EXPECT_TRUE(feeds(at("é f"), "f\n"));
  EXPECT_TRUE(feeds(at("%C3%A9%20f#top"), "f\n"));
  EXPECT_TRUE(fails_with(feed(at("p-{08..11}")), 2, {"data.a.files", at("p-11"), "404"}));
  EXPECT_TRUE(fails_with(feed(at("p-{0..999}{0..999}")), 2, {"more than 100,000 names"}));
}

TEST_F(Web, TheNameBeforeTheQueryGivesTheFormat) {
  site.files["a.jsonl"] = "{\"text\": \"one\"}\n";
  EXPECT_TRUE(feeds(at("a.jsonl?download=true"), "one\n"));
  EXPECT_EQ(server.requests().back().parameter("download"), "true");
}

TEST_F(Web, WhatCannotBeAFileIsRefusedWithTheWayOut) {
  site.files["folder/"] = "<!DOCTYPE html><a href='a.txt'>a.txt</a>";
  serve([&](const HttpRequest& request) {
    return request.path == "/folder" ? HttpReply{301, {{"Location", "/folder/"}}} : site.answer(request);
  });
  for (const char* name : {"*.txt", "folder", "folder/"})
    EXPECT_TRUE(fails_with(feed(at(name)), 2, {"HTTP has no listings", "braces"})) << name;
  EXPECT_TRUE(fails_with(feed("gopher://127.0.0.1/a"), 2, {"data.a.files", "gopher://", "s3://"}));
  EXPECT_TRUE(fails_with(feed(at("a"), {{"FLOWTRAIN_HTTP_ATTEMPTS", "many"}}), 2, {"FLOWTRAIN_HTTP_ATTEMPTS"}));
}

TEST_F(Web, OnlyTheChosenMembersOfAZipAreFetched) {
  site.files["a.zip"] =
      zip({{"1.de", text}, {"2.en", "two\n"}, {"3.de", text}, {"1.en", "one\n"}}, "compression=store");
  EXPECT_TRUE(feeds(at("a.zip/*.en"), "one\ntwo\n"));
  EXPECT_LT(server.bytes_served(), text.size());
  EXPECT_TRUE(feeds(at("a.zip/2.en"), "two\n"));
  EXPECT_TRUE(fails_with(feed(at("a.zip/*.fr")), 2, {"no file matches", "1.de"}));
}

TEST_F(Web, AnAddressThatOnlyLooksLikeAMemberIsAFile) {
  site.files = {{"a.zip", "{\"size\": 4}"}, {"a.zip/content", packed("zip", "one\n")}, {"b.zip/content", "two\n"}};
  EXPECT_TRUE(feeds(at("a.zip/content"), "one\n"));
  EXPECT_TRUE(feeds(at("b.zip/content"), "two\n"));
}

TEST_F(Web, AShortFileIsNotTakenForEmptyWhereItsRangeIsRefused) {
  site.files = {{"a.txt", "one\n"}, {"b.txt", ""}};
  site.ranges = false;
  serve([&](const HttpRequest& request) {
    const std::string size = std::to_string(site.files[request.path.substr(1)].size());
    return request.header("range").empty() ? site.answer(request)
                                           : HttpReply{416, {{"Content-Range", "bytes */" + size}}};
  });
  EXPECT_TRUE(feeds(at("{a,b}.txt"), "one\n"));
}

TEST_F(Web, ARedirectIsFollowedWhateverItsBody) {
  site.files["a.txt"] = "one\n";
  serve([&](const HttpRequest& request) {
    if (request.path == "/a.txt") return site.answer(request);
    return HttpReply{.status = 302,
                     .headers = {{"Location", "a.txt"}},
                     .body = text,
                     .cut_after = request.path == "/cut" ? 9 : std::string::npos};
  });
  for (const char* name : {"cut", "long"}) EXPECT_TRUE(feeds(at(name), "one\n"));
}

TEST_F(Web, ABrokenConnectionGoesOnAtItsOffset) {
  site.files["a.txt"] = text;
  serve([&](const HttpRequest& request) {
    HttpReply reply = site.answer(request);
    reply.cut_after = 50000;
    return reply;
  });
  // Each of the 30 attempts gets further, so none counts as a failure.
  EXPECT_TRUE(feeds(at("a.txt"), text, {{"FLOWTRAIN_HTTP_ATTEMPTS", "1"}}));
  EXPECT_LT(server.bytes_served(), text.size() * 3 / 2);
}

TEST_F(Web, ASilentConnectionIsGivenUpForANewOne) {
  site.files["a.txt"] = text;
  serve([&, hung = false](const HttpRequest& request) mutable {
    HttpReply reply = site.answer(request);
    reply.hangs = reply.cut_in_headers = !std::exchange(hung, true);
    return reply;
  });
  EXPECT_TRUE(feeds(at("a.txt"), text, {{"FLOWTRAIN_HTTP_TIMEOUT", "1"}}));
}

TEST_F(Web, AServerThatCapsItsRangesIsAskedForTheRest) {
  site.files["a.txt"] = text;
  serve([&](HttpRequest request) {
    const size_t first = std::stoul(request.header("range").substr(6));
    request.headers["range"] = "bytes=" + std::to_string(first) + "-" + std::to_string(first + 99999);
    return site.answer(request);
  });
  EXPECT_TRUE(feeds(at("a.txt"), text));
  EXPECT_TRUE(feeds(at("a.txt"), text, {}, small_budget));
}

TEST_F(Web, ServersWithoutRangesOrALengthWillDo) {
  using Framing = HttpReply::Framing;
  site.files = {{"a.txt", text},
                {"empty", ""},
                {"a.zip", zip({{"2", text}, {"1", "first\n"}}, "compression=store")},
                {"a.tar.gz", packed("gz", tar({{"2", text}, {"1", "first\n"}}))}};
  site.ranges = site.tags = false;
  for (const Framing framing : {Framing::length, Framing::chunks, Framing::closing}) {
    server.between_requests([&] { site.framing = framing; });
    EXPECT_TRUE(feeds(at("{a.txt,empty}"), text, {}, small_budget));
    for (const char* name : {"a.zip", "a.tar.gz"}) EXPECT_TRUE(feeds(at(name), "first\n" + text, {}, small_budget));
  }
}

TEST_F(Web, WithoutRangesABrokenConnectionPassesOverWhatItHad) {
  site.files["a.txt"] = text;
  site.ranges = false;
  serve([&](const HttpRequest& request) { return flakiness.spoil(request, site.answer(request)); });
  EXPECT_TRUE(feeds(at("a.txt"), text, {}, small_budget));
  server.between_requests([&] { site.framing = HttpReply::Framing::chunks; });
  EXPECT_TRUE(feeds(at("a.txt"), text, {}, small_budget));
}

TEST_F(Web, RangesThatHideTheSizeAreNotUsed) {
  site.files["a.txt"] = text;
  serve([&](const HttpRequest& request) {
    HttpReply reply = site.answer(request);
    if (reply.status == 206) reply.headers["Content-Range"] = "bytes 0-1023/*";
    return reply;
  });
  EXPECT_TRUE(feeds(at("a.txt"), text));
}

TEST_F(Web, RetriesAreBounded) {
  serve([](const HttpRequest&) { return HttpReply{.status = 503}; });
  EXPECT_TRUE(fails_with(feed(at("a.txt"), {{"FLOWTRAIN_HTTP_ATTEMPTS", "3"}}), 1, {at("a.txt"), "503", "3 attempts"}));
  EXPECT_EQ(server.requests().size(), 3);
}

TEST_F(Web, AFileThatNeverArrivesWholeIsAnError) {
  site.files["a.txt"] = text;
  site.ranges = false;
  serve([&](const HttpRequest& request) {
    HttpReply reply = site.answer(request);
    reply.cut_after = 100000;
    return reply;
  });
  EXPECT_TRUE(fails_with(feed(at("a.txt"), {{"FLOWTRAIN_HTTP_ATTEMPTS", "2"}}), 1, {at("a.txt"), "2 attempts"}));
}

TEST_F(Web, AFileThatChangesUnderAJobIsAnError) {
  const auto changed_midway = [&](const std::function<void()>& change) {
    server.between_requests([&] { site.files["a.txt"] = text; });
    serve([&, changed = false](const HttpRequest& request) mutable {
      HttpReply reply = site.answer(request);
      if (reply.body.size() < text.size() || std::exchange(changed, true)) return reply;
      reply.cut_after = 1000;
      change();
      return reply;
    });
    return feed(at("a.txt"));
  };
  const std::string error = at("a.txt") + " changed while the job was reading it";
  EXPECT_TRUE(fails_with(changed_midway([&] { site.files["a.txt"][5000] = '#'; }), 1, {error, "ETag"}));
  EXPECT_TRUE(fails_with(changed_midway([&] { site.files.clear(); }), 1, {error, "gone"}));
  server.between_requests([&] { site.tags = false; });
  EXPECT_TRUE(fails_with(changed_midway([&] { site.files["a.txt"] += "more\n"; }), 1, {error, "bytes"}));
  EXPECT_TRUE(fails_with(changed_midway([&] { site.files["a.txt"] = "less\n"; }), 1, {error, "shorter"}));
}

TEST_F(Web, AFileWithALaterDateInTheSecondEpochIsAnError) {
  site.files["a.txt"] = "one\n";
  site.tags = false;
  serve([&, count = 0](const HttpRequest& request) mutable {
    HttpReply reply = site.answer(request);
    reply.headers["Last-Modified"] = ++count <= 2 ? "Mon, 01 Jan 2024 00:00:00 GMT" : "Tue, 02 Jan 2024 00:00:00 GMT";
    return reply;
  });
  EXPECT_TRUE(fails_with(feed(at("a.txt"), {}, {"train.until=3 epochs"}), 1, {"changed", "Last-Modified"}));
}

TEST_F(Web, CredentialsFollowARedirectOnlyWithinTheirOrigin) {
  site.files["a.txt"] = text;
  const LoopbackServer other([&](const HttpRequest& request) { return site.answer(request); });
  serve([&](const HttpRequest& request) {
    if (request.header("authorization") != "Basic bWU6cC9zcw==") return HttpReply{.status = 401};
    return HttpReply{302, {{"Location", request.path == "/first" ? "second" : other.url() + "/a.txt"}}};
  });
  EXPECT_TRUE(feeds(server.url("me:p%2Fss@") + "/first?token=abc", text, {}, small_budget));
  EXPECT_EQ(server.requests().size(), 2) << "Later requests go straight to where the first one led.";
  write(".netrc", "machine 127.0.0.1 login me password p/ss\n");
  EXPECT_TRUE(feeds(at("first"), text));
  for (const HttpRequest& request : other.requests()) {
    EXPECT_EQ(request.header("authorization"), "");
    EXPECT_TRUE(request.query.empty());
  }
}

TEST_F(Web, ARedirectThatHasExpiredIsAskedForAgain) {
  site.files["a.txt"] = text;
  serve([&, uses = 0](const HttpRequest& request) mutable {
    if (request.path == "/first") return HttpReply{307, {{"Location", "/a.txt?ticket=" + std::to_string(uses > 2)}}};
    return ++uses > 2 && request.parameter("ticket") == "0" ? HttpReply{.status = 403} : site.answer(request);
  });
  EXPECT_TRUE(feeds(at("first"), text, {}, small_budget));
  EXPECT_EQ(server.requests().back().parameter("ticket"), "1");
}

TEST_F(Web, RedirectsAreBoundedAndStayOnTheWeb) {
  serve([&](const HttpRequest& request) {
    return HttpReply{302, {{"Location", request.path == "/loop" ? "/loop" : "file://" + path("feed.toml").string()}}};
  });
  EXPECT_TRUE(fails_with(feed(at("loop")), 1, {"more than 10 times"}));
  EXPECT_TRUE(fails_with(feed(at("disk")), 1, {"not HTTP or HTTPS"}));
}

TEST_F(Web, HttpsChecksTheCertificateAndStaysEncrypted) {
  site.files["a.txt"] = text;
  const LoopbackServer secure(
      [&](const HttpRequest& request) {
        if (request.path == "/plain") return HttpReply{302, {{"Location", at("a.txt")}}};
        return flakiness.spoil(request, site.answer(request));
      },
      true);
  EXPECT_TRUE(fails_with(feed(secure.url() + "/a.txt"), 1, {"certificate", "CURL_CA_BUNDLE"}));
  const Environment trust{{"CURL_CA_BUNDLE", write("trusted.pem", secure.certificate())}};
  EXPECT_TRUE(feeds(secure.url() + "/a.txt", text, trust));
  EXPECT_TRUE(fails_with(feed(secure.url() + "/plain", trust), 1, {"from HTTPS to plain HTTP"}));
  EXPECT_TRUE(server.requests().empty());
}

TEST_F(Web, NoErrorShowsCredentials) {
  serve([](const HttpRequest&) { return HttpReply{.status = 403}; });
  const std::string address = server.url("me:hunter2@") + "/a.txt?signature=hunter2";
  for (const Outcome& outcome :
       {feed(address), feed(server.url("me:hunter2/x@") + "/a.txt"), feed("s3://me:hunter2/x@corpus/a.txt"),
        feed(at("a"), {}, {"data.a.filez=" + address}), feed(at("a"), {}, {"seed=" + address}),
        feed(at("a"), {}, {address}), run({"feed", "feed.toml", address}), run({"feed", address}),
        feed("s3://corpus/a", {{"AWS_ENDPOINT_URL", server.url("me:hunter2@")}})}) {
    EXPECT_EQ(outcome.status, 2) << outcome.err;
    EXPECT_THAT(outcome.err, testing::Not(testing::HasSubstr("hunter2")));
  }
  EXPECT_TRUE(fails_with(feed(address), 2, {at("a.txt"), "403", "password"}));
}

TEST_F(Web, AMixOfManyDatasetsReadsAsOnDisk) {
  std::string near;
  std::string far;
  std::string stage = "[[stage]]\nname = 'all'\n[stage.mix]\n";
  for (int index = 0; index < 80; ++index) {
    const std::string name = "d" + std::to_string(index);
    write(name, site.files[name] = packed(index % 2 == 0 ? "txt" : "zip", numbered_text(2000, name)));
    const std::string table = "[data." + name + "]\nshuffle = 'none'\nfiles = '";
    near += table + name + "'\n";
    far += table + at(name) + "'\n";
    stage += name + " = 1\n";
  }
  write("near.toml", near + stage);
  write("far.toml", far + stage);
  const std::string expected = succeed({"feed", "near.toml", "--set", "train.until=2 epochs"}).out;
  EXPECT_GT(expected.size(), 80 * 2000);
  EXPECT_TRUE(succeed({"feed", "far.toml", "--set", "train.until=2 epochs"}).out == expected);
}

}  // namespace
}  // namespace flowtrain::test
