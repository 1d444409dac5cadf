// Corpora at s3:// addresses. The fixture sets the endpoint to its own server.

#include "nodes/corpus/remote/aws_settings.h"
#include "tests/support/packing.h"
#include "tests/tools/addresses/hosting.h"

namespace flowtrain::test {
namespace {

class S3 : public Hosting {
 protected:
  S3() {
    bucket.files["a.txt"] = "one\n";
    serve([this](const HttpRequest& request) { return bucket.answer(request); });
  }

  /// Puts files of one line each, which is their name, into the bucket and into the folder "disk".
  void store(const Words& names) {
    for (const std::string& name : names) write("disk/" + name, bucket.files[name] = name + "\n");
  }

  void drop_keys() {
    for (const char* name : {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}) set_variable(name, std::nullopt);
  }

  const std::string one = "s3://corpus/a.txt";
};

TEST_F(S3, PatternsAndFoldersMeanWhatTheyDoOnDisk) {
  store({"a.txt", "news/part1", "news/part10", "news/part2", "news/.hidden", "news/deep/er/x", "news-old/part1",
         "web/part1", "web/b c+d&e=f%41#é", "web/q[1]", "web/q1", "x[y]/part1"});
  write("disk/web/empty", bucket.files["web/empty"] = "");
  for (const std::string pattern :
       {"", "news", "news/", "news/part*", "news/part?", "*/part1", "{web,news}/part[12]", "n*", "news/.h*",
        "news/*/*/x", "web/b c+d&e=f%41#é", "web/b c+*", "web/q[1]", "x[y]/part1"}) {
    const Outcome local = feed("disk/" + pattern);
    ASSERT_FALSE(local.out.empty()) << pattern << local.err;
    EXPECT_TRUE(feeds("s3://corpus/" + pattern, local.out));
  }
}

TEST_F(S3, MarkersOfFoldersAreNoFiles) {
  bucket.files = {{"d", ""}, {"d/", ""}, {"d/a", "one\n"}, {"d/e/", ""}, {"d/e/b", "two\n"}};
  for (const char* address : {"s3://corpus", "s3://corpus/d", "s3://corpus/*"})
    EXPECT_TRUE(feeds(address, "one\ntwo\n"));
}

TEST_F(S3, KeysThatNoDiskCouldHoldAreNeverSkippedInSilence) {
  bucket.files = {{"d/a", "one\n"}, {"d//b", "two\n"}, {"e/a", "one\n"}, {"e/a/b", "two\n"}, {"f/../g", "three\n"}};
  EXPECT_TRUE(fails_with(feed("s3://corpus/d"), 2, {"two slashes"}));
  EXPECT_TRUE(feeds("s3://corpus/d//", "two\n"));
  EXPECT_TRUE(feeds("s3://corpus/d/?*", "one\n"));
  EXPECT_TRUE(fails_with(feed("s3://corpus/e"), 2, {"both an object and a folder"}));
  EXPECT_TRUE(feeds("s3://corpus/e/a", "one\n"));
  EXPECT_TRUE(feeds("s3://corpus/e/a/", "two\n"));
  EXPECT_TRUE(feeds("s3://corpus/f/../g", "three\n"));
}

TEST_F(S3, APatternGoesOnIntoArchives) {
  bucket.files["z/1.zip"] = zip({{"a.en", "one\n"}, {"a.de", "eins\n"}});
  bucket.files["z/2.tar.gz"] = packed("gz", tar({{"b.en", "two\n"}}));
  EXPECT_TRUE(feeds("s3://corpus/z/*/*.en", "one\ntwo\n"));
}

TEST_F(S3, AnObjectThatIsNamedInFullNeedsNoListing) {
  bucket.files["z/1.zip"] = zip({{"a.en", "one\n"}, {"a.de", "eins\n"}});
  bucket.may_list = false;
  for (const char* key : {"a.txt", "z/1.zip/*.en", "z/1.zip/a.en"})
    EXPECT_TRUE(feeds(std::string("s3://corpus/") + key, "one\n"));
  EXPECT_TRUE(fails_with(feed("s3://corpus/*.txt"), 2, {"cannot list s3://corpus/", "AccessDenied"}));
  EXPECT_TRUE(fails_with(feed("s3://corpus/b.txt"), 2, {"cannot read s3://corpus/b.txt", "AccessDenied"}));
}

TEST_F(S3, WhatIsMissingIsNamedWithWhatIsThere) {
  store({"news/train.txt"});
  EXPECT_TRUE(fails_with(feed("s3://corpus/news/trian.txt"), 2, {"no file matches", "The nearest name is train.txt"}));
  EXPECT_TRUE(fails_with(feed("s3://corpus/*.gz"), 2, {"s3://corpus holds a.txt, news"}));
  EXPECT_TRUE(fails_with(feed("s3://other/a.txt"), 2, {"NoSuchBucket"}));
}

TEST_F(S3, ABadListingIsAnError) {
  const auto listed_as = [&](const std::string& xml) {
    serve([xml](const HttpRequest&) { return HttpReply{.body = xml}; });
    return feed("s3://corpus/*", {{"AWS_MAX_ATTEMPTS", "2"}});
  };
  const std::string more = "<ListBucketResult><IsTruncated>true</IsTruncated>";
  EXPECT_TRUE(fails_with(listed_as("<html></html>"), 1, {"cannot list", "another kind of document", "endpoint"}));
  EXPECT_TRUE(fails_with(listed_as(more), 1, {"ends early", "2 attempts"}));
  EXPECT_TRUE(fails_with(listed_as(more + "</ListBucketResult>"), 1, {"no next page"}));
  EXPECT_TRUE(fails_with(listed_as(more + "<NextContinuationToken>a</NextContinuationToken></ListBucketResult>"), 1,
                         {"never end"}));
  EXPECT_TRUE(
      fails_with(listed_as("<!DOCTYPE a [<!ENTITY b 'c'>]>" + more + "&b;</ListBucketResult>"), 1, {"DOCTYPE"}));
}

TEST_F(S3, AnObjectThatChangesAfterItsListingIsAnError) {
  serve([&](const HttpRequest& request) {
    HttpReply reply = bucket.answer(request);
    bucket.files["a.txt"] = "two\n";
    return reply;
  });
  EXPECT_TRUE(fails_with(feed("s3://corpus/*.txt"), 1, {one + " changed while the job was reading it"}));
}

TEST_F(S3, WithoutKeysRequestsAreAnonymous) {
  drop_keys();
  EXPECT_TRUE(fails_with(feed(one), 2, {"AccessDenied", "anonymous", "AWS_ACCESS_KEY_ID"}));
  server.between_requests([&] { bucket.key_id.clear(); });
  const LoopbackServer metadata([](const HttpRequest&) { return HttpReply{.status = 404}; });
  EXPECT_TRUE(feeds(
      "s3://corpus/*", "one\n",
      {{"AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.url()}, {"AWS_CONTAINER_CREDENTIALS_FULL_URI", metadata.url()}}));
  EXPECT_TRUE(metadata.requests().empty());
}

TEST_F(S3, WrongKeysAreNamedAndNotShown) {
  bucket.session_token = "session/token+1=";
  set_variable("AWS_SESSION_TOKEN", bucket.session_token);
  EXPECT_TRUE(feeds(one, "one\n"));
  const Outcome outcome = feed(one, {{"AWS_SECRET_ACCESS_KEY", "hunter2"}});
  EXPECT_TRUE(fails_with(outcome, 2, {"SignatureDoesNotMatch", "AWS_SECRET_ACCESS_KEY"}));
  for (const std::string& secret : Words{"hunter2", bucket.key_id, bucket.session_token})
    EXPECT_THAT(outcome.err, testing::Not(testing::HasSubstr(secret)));
  EXPECT_TRUE(fails_with(feed(one, {{"AWS_SECRET_ACCESS_KEY", ""}}), 2, {"no secret"}));
}

TEST_F(S3, TheRegionComesFromAVariableOrFromTheBucket) {
  bucket.region = "eu-north-1";
  EXPECT_TRUE(feeds(one, "one\n", {{"AWS_DEFAULT_REGION", "eu-north-1"}}));
  EXPECT_TRUE(feeds(one, "one\n", {{"AWS_REGION", "eu-north-1"}, {"AWS_DEFAULT_REGION", "us-west-2"}}));
  for (const HttpRequest& request : server.requests())
    EXPECT_TRUE(mentions(request.header("authorization"), {"eu-north-1"}));
  EXPECT_TRUE(feeds("s3://corpus/*", "one\n"));
}

TEST_F(S3, ProfilesComeFromTheSharedFiles) {
  drop_keys();
  bucket.region = "eu-north-1";
  write(".aws/credentials",
        "[default]\naws_access_key_id = OTHER\naws_secret_access_key = other\n\n# A note.\n[work]\r\n"
        "aws_access_key_id=" +
            bucket.key_id + "\r\nAWS_SECRET_ACCESS_KEY = " + bucket.secret + "\r\n");
  write(".aws/config", "[profile work]\nregion = eu-north-1\n[profile login]\nsso_session = a\n");
  EXPECT_TRUE(feeds(one, "one\n", {{"AWS_PROFILE", "work"}}));
  EXPECT_TRUE(mentions(server.requests().front().header("authorization"), {"eu-north-1"}));
  EXPECT_TRUE(fails_with(feed(one), 2, {"InvalidAccessKeyId", "the profile default"}));
  EXPECT_TRUE(feeds(one, "one\n", {{"AWS_ACCESS_KEY_ID", bucket.key_id}, {"AWS_SECRET_ACCESS_KEY", bucket.secret}}));
  EXPECT_TRUE(fails_with(feed(one, {{"AWS_PROFILE", "play"}}), 2, {"no such profile"}));
  EXPECT_TRUE(fails_with(feed(one, {{"AWS_PROFILE", "login"}}), 2, {"export-credentials"}));
}

TEST_F(S3, KeysThatAreRenewedInTheFileAreTakenUp) {
  drop_keys();
  const auto issue = [&](const std::string& token) {
    bucket.session_token = token;
    write(".aws/credentials", "[default]\naws_access_key_id = " + bucket.key_id + "\naws_secret_access_key = " +
                                  bucket.secret + "\naws_session_token = " + token + "\n");
  };
  issue("first");
  serve([&](const HttpRequest& request) {
    HttpReply reply = bucket.answer(request);
    if (bucket.session_token == "first") issue("second");
    return reply;
  });
  EXPECT_TRUE(feeds(one, "one\n"));
  server.between_requests([&] { bucket.session_token = "third"; });
  EXPECT_TRUE(fails_with(feed(one), 2, {"ExpiredToken", "current"}));
}

TEST_F(S3, ARedirectToAnotherHostGetsNoSignature) {
  site.files["a.txt"] = "one\n";
  const LoopbackServer other([&](const HttpRequest& request) { return site.answer(request); });
  serve([&](const HttpRequest&) { return HttpReply{307, {{"Location", other.url() + "/a.txt"}}}; });
  EXPECT_TRUE(feeds(one, "one\n", {{"AWS_SESSION_TOKEN", "token"}}));
  for (const HttpRequest& request : other.requests())
    EXPECT_EQ(request.header("authorization") + request.header("x-amz-security-token"), "");
}

// These only work an address out, and send nothing to it.
TEST_F(S3, TheEndpointComesFromTheMostSpecificSetting) {
  const auto url = [](const std::string& name) { return remote::AwsSettings::load().bucket_url(name); };
  set_variable("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:1/store/");
  EXPECT_EQ(url("corpus"), "http://127.0.0.1:1/store/corpus");
  for (const char* name : {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}) set_variable(name, std::nullopt);
  EXPECT_EQ(url("corpus"), "https://corpus.s3.us-east-1.amazonaws.com");
  set_variable("AWS_REGION", "cn-north-1");
  EXPECT_EQ(url("a.b"), "https://s3.cn-north-1.amazonaws.com.cn/a.b");
  write(".aws/config", "[default]\nendpoint_url = http://127.0.0.1:2\n");
  EXPECT_EQ(url("corpus"), "http://127.0.0.1:2/corpus");
  write(".aws/config", "[default]\nservices = own\n[services own]\ns3 =\n  endpoint_url = http://127.0.0.1:3\n");
  EXPECT_EQ(url("corpus"), "http://127.0.0.1:3/corpus");
}

}  // namespace
}  // namespace flowtrain::test
