// Models of Marian and of transformers, in and out.

#include "nodes/formats/marian/npz.h"
#include "tests/tools/translation/translating.h"

namespace flowtrain::test {
namespace {

class PublicModels : public Translating {
 protected:
  /// The fields of each line of the n-best list for the sources of a reference model.
  std::vector<Words> answers(const std::string& model, const std::string& reference) const {
    const Json expected = json(reference + "/expected.json");
    Words flags{"--beam", "1", "--n-best", "--alignment", "--max-tokens", "40"};
    for (const std::string side : {"source", "target"})
      flags.insert(flags.end(), {"--" + side + "-prefix", expected.value(side + "_prefix", "")});
    std::vector<Words> all;
    for (const std::string& line : translate(model, expected["sources"], flags)) all.push_back(split_at(line, " ||| "));
    return all;
  }

  void expect_same(const std::string& model, const std::string& other, const std::string& reference) const {
    const std::vector<Words> ours = answers(model, reference);
    const std::vector<Words> theirs = answers(other, reference);
    for (size_t line = 0; line < ours.size(); ++line) {
      EXPECT_EQ(ours[line][1], theirs.at(line)[1]) << other;
      EXPECT_NEAR(std::stod(ours[line][4]), std::stod(theirs[line][4]), 1e-4) << other;
    }
  }

  /// Writes a job that fine-tunes a reference model.
  void write_job(const std::string& reference) const {
    write_pairs("pairs.tsv", 60);
    std::string job =
        "model.from = '" + reference + "'\nbatch.tokens = 64\ntrain.until = '4 steps'\noptimizer.rate = 0.01\n";
    job += "[data.pairs]\nfiles = 'pairs.tsv'\nfields = [1, 2]\nhold_out = 4\n";
    for (const std::string key : {"source_prefix", "target_prefix"}) {
      const std::string prefix = json(reference + "/expected.json").value(key, "");
      if (!prefix.empty()) job += key + " = " + toml_string(prefix) + "\n";
    }
    write("job.toml", job);
  }

  /// Writes changed/model.npz, which is a reference model with one line of its options replaced.
  void change_option(const std::string& from, const std::string& to) const {
    marian::Npz npz = marian::read_npz(path("marian-attention/model.npz"), true);
    npz.options.replace(npz.options.find(from), from.size(), to);
    std::string bytes;
    marian::npz_content(npz)([&](std::string_view piece) { bytes += piece; });
    write("changed/model.npz", bytes);
    write("changed/vocab.spm", read("marian-attention/vocab.spm"));
  }

  const Words references_{"marian-attention", "marian-ssru", "opus-mt", "m2m-100", "nllb"};
};

TEST_F(PublicModels, GiveTheLinesScoresAndLinksThatTheirOwnToolsGave) {
  for (const std::string& name : references_) {
    const Json expected = json(name + "/expected.json");
    const std::vector<Words> found = answers(name, name);
    ASSERT_EQ(found.size(), expected["outputs"].size());
    for (size_t line = 0; line < found.size(); ++line) {
      EXPECT_EQ(found[line][0], std::to_string(line));
      EXPECT_EQ(found[line][1], expected["outputs"][line].get<std::string>()) << name;
      EXPECT_NEAR(std::stod(found[line][3].substr(4)), expected["log_probabilities"][line].get<double>(), 1e-3) << name;
      if (!expected.contains("alignments")) continue;
      EXPECT_THAT(split_at(found[line][2], " "),
                  testing::UnorderedElementsAreArray(split_at(expected["alignments"][line], " ")));
    }
  }
}

TEST_F(PublicModels, AreFineTunedWholeOrWithLoraAndExportedToTheirOwnFormats) {
  for (const std::string& name : references_) {
    write_job(name);
    const bool is_marian = name.starts_with("marian");
    for (const std::string kind : {"whole", "lora"}) {
      const std::string output = name + kind;
      succeed(with_settings({"run"}, {"output=" + output, kind == "lora" ? "model.lora.rank=2" : "seed=1"}));
      EXPECT_NE(answers(output, name), answers(name, name));
      succeed({"export", output, "--to", is_marian ? "marian" : "huggingface", output + "-own"});
      expect_same(output, output + "-own", name);
      if (is_marian || kind != "lora") continue;
      EXPECT_EQ(read(output + "-own/tokenizer_config.json"), read(name + "/tokenizer_config.json"));
      succeed({"export", output, "--to", "peft", output + "-peft"});
      expect_same(output, output + "-peft", name);
    }
  }
}

TEST_F(PublicModels, TheIdleKeysOfPublishedOpusMtFilesChangeNothing) {
  std::filesystem::copy(path("opus-mt"), path("published"));
  Json config = json("opus-mt/config.json");
  config.update({{"extra_pos_embeddings", config["vocab_size"]},
                 {"_num_labels", 3},
                 {"add_bias_logits", false},
                 {"add_final_layer_norm", false},
                 {"classif_dropout", 0.0},
                 {"id2label", {{"0", "LABEL_0"}}},
                 {"max_length", 512},
                 {"normalize_before", false},
                 {"normalize_embedding", false},
                 {"num_beams", 4},
                 {"num_hidden_layers", 1},
                 {"static_position_embeddings", true}});
  write("published/config.json", config.dump());
  expect_same("published", "opus-mt", "opus-mt");
}

TEST_F(PublicModels, OurOwnModelsGoWhereTheyCanBeExpressedAndAreRefusedElsewhere) {
  write_pairs("pairs.tsv", 200);
  write("job.toml",
        "data.pairs = { files = 'pairs.tsv', fields = [1, 2] }\nvocab.size = 300\nbatch.tokens = 128\noptimizer.rate = "
        "0.01\ntrain.until = '30 steps'\n"
        "model = { kind = 'transformer', layers = 1, decoder_layers = 1, dim = 16, heads = 2, ffn = 16 }\n");
  succeed(with_settings({"run"}, {"output=post", "model.norm=post", "model.tie_embeddings=false"}));
  succeed({"export", "post", "--to", "huggingface", "post-out"});
  expect_same("post", "post-out", "marian-ssru");
  EXPECT_TRUE(fails_with(run({"export", "post", "--to", "marian", "no"}), 2,
                         {"sinusoids = \"marian\"", "decoder_start", "model.preset"}));

  succeed(with_settings({"run"}, {"output=student", "model.preset=bergamot-tiny"}));
  succeed({"export", "student", "--to", "marian", "student-out", "--shortlist", "pairs.tsv"});
  expect_same("student", "student-out/model.npz", "marian-ssru");
  EXPECT_TRUE(mentions(read("student-out/lex.s2t"), {"▁CAT ▁cat 1.0000000\n"}));
  for (const char* format : {"huggingface", "ctranslate2"})
    EXPECT_TRUE(fails_with(run({"export", "student", "--to", format, "no"}), 2, {"decoder_cell", "--to marian"}));

  succeed({"export", "post", "--to", "ctranslate2", "wide"});
  succeed({"export", "post", "--to", "ctranslate2", "narrow", "--dtype", "int8", "--shortlist", "pairs.tsv"});
  EXPECT_LT(read("narrow/model.bin").size() + 40000, read("wide/model.bin").size());
  EXPECT_TRUE(mentions(read("narrow/vmap.txt"), {"\n▁cat\t▁CAT\n"}));
  write("plain.tsv", "a\tb\t7-7\n");
  EXPECT_TRUE(fails_with(run({"export", "post", "--to", "ctranslate2", "no", "--shortlist", "plain.tsv"}), 1,
                         {"the shortlist", "plain.tsv has links"}));
  EXPECT_FALSE(exists("no"));
}

TEST_F(PublicModels, AnOptionOfMariansThatWeLackIsRefusedByName) {
  for (const Words& each :
       std::vector<Words>{{"type: transformer", "type: s2s", "option type is \"s2s\""},
                          {"ffn-depth: 2", "ffn-depth: 3", "transformer-ffn-depth"},
                          {"autoreg: self-attention", "autoreg: average-attention", "transformer-decoder-autoreg"},
                          {"ffn-activation: swish", "ffn-activation: gelu", "transformer-ffn-activation"},
                          {"right-left: false", "right-left: true", "right-left"},
                          {"skip: false", "transformer-new: 1", "does not know Marian's option transformer-new"}}) {
    change_option(each[0], each[1]);
    EXPECT_TRUE(fails_with(run({"translate", "changed"}), 2, {"model.npz", each[2]}));
  }
  change_option("enc-depth: 1", "enc-depth: 2");
  EXPECT_TRUE(fails_with(run({"translate", "changed"}), 1, {"lacks the tensor encoder_l2_self_Wq"}));
  write("changed/model.npz", read("changed/model.npz").substr(0, 9000));
  EXPECT_TRUE(fails_with(run({"translate", "changed"}), 1, {"model.npz is no whole .npz"}));
}

TEST_F(PublicModels, AVocabularyLiesBesideAMarianModelOrInTheJobAndMustFit) {
  write_job("marian-ssru");
  std::filesystem::rename(path("marian-ssru/vocab.spm"), path("apart.spm"));
  EXPECT_TRUE(fails_with(run({"translate", "marian-ssru"}), 2, {"no vocabulary beside it"}));
  EXPECT_TRUE(fails_with(run({"run"}), 2, {"vocab.file", "no vocabulary beside it"}));
  EXPECT_TRUE(fails_with(run({"run", "--set", "vocab.file=opus-mt/source.spm"}), 2, {"source.spm has", "dim-vocabs"}));
  succeed({"run", "--set", "vocab.file=apart.spm"});
  EXPECT_EQ(translate("runs/job", {"red cat"}).size(), 1);
  write("marian-ssru/vocab.yml", "</s>: 0\n<unk>: 1\nnull: 2\n'a: b': 3\n");
  EXPECT_TRUE(fails_with(run({"translate", "marian-ssru"}), 2, {"vocab.yml has 4 tokens", "dim-vocabs"}));
  write("opus-mt/vocab.json", R"({"</s>": 0, "<unk>": 1})");
  EXPECT_TRUE(fails_with(run({"translate", "opus-mt"}), 1, {"vocab.json"}));
}

TEST_F(PublicModels, ALanguageTokenThatIsMissingOrUnknownIsRefused) {
  EXPECT_TRUE(fails_with(run({"translate", "nllb"}), 2, {"--source-prefix is missing", "eng_Latn"}));
  EXPECT_TRUE(fails_with(run({"translate", "nllb", "--source-prefix", "eng_Latn", "--target-prefix", "due_Latn"}), 2,
                         {"--target-prefix", "no language token \"due_Latn\"", "Did you mean deu_Latn?"}));
  EXPECT_TRUE(
      fails_with(run({"translate", "opus-mt", "--source-prefix", ">>fr<<"}), 2, {"no language token", ">>de<<"}));
  write_job("m2m-100");
  for (const char* command : {"check", "run"})
    EXPECT_TRUE(fails_with(run({command, "--set", "data.pairs.target_prefix=__xx__"}), 2,
                           {"data.pairs.target_prefix", "__xx__"}));

  write_job("opus-mt");
  succeed(with_settings({"run", "--restart"}, {"data.pairs.source_prefix='>>fr<<'", "vocab.symbols=['>>fr<<']"}));
  succeed({"export", "runs/job", "--to", "huggingface", "more"});
  EXPECT_EQ(translate("more", known_lines(5), {"--source-prefix", ">>fr<<"}),
            translate("runs/job", known_lines(5), {"--source-prefix", ">>fr<<"}));
}

TEST_F(PublicModels, ABareLanguageCodeOrOneOnTheWrongSideIsPointedOut) {
  EXPECT_TRUE(fails_with(run({"translate", "opus-mt", "--source-prefix", "de"}), 2, {"Write it as >>de<<"}));
  EXPECT_TRUE(fails_with(run({"translate", "m2m-100", "--source-prefix", "en"}), 2, {"Write it as __en__"}));
  EXPECT_TRUE(fails_with(run({"translate", "opus-mt", "--source-prefix", "red"}), 0, {"is read as text", ">>de<<"}));
  EXPECT_TRUE(fails_with(run({"translate", "opus-mt", "--target-prefix", ">>de<<"}), 0, {"before the source"}));
  write("pair.tsv", "red cat\tCAT RED\n");
  EXPECT_TRUE(fails_with(run({"eval", "nllb", "--files", "pair.tsv"}), 2, {"--source-prefix is missing"}));
  succeed({"eval", "nllb", "--files", "pair.tsv", "--source-prefix", "eng_Latn", "--target-prefix", "deu_Latn"});
}

TEST_F(PublicModels, ACheckpointWithAMappedVocabularyOfFormatOneOpens) {
  const std::string fixture = source_path("tests/fixtures/pieces-1");
  EXPECT_EQ(translate(fixture + "/step-1", json("opus-mt/expected.json")["sources"], {"--source-prefix", ">>de<<"}),
            lines_of(read(fixture + "/outputs.txt")));
}

}  // namespace
}  // namespace flowtrain::test
