# A student's curriculum, as Mozilla's translation pipeline trains one. teacher.yml says how to run it, and what the
# lines hold. Here the trainer gets the alignments too, between the pieces of its vocabulary, for guided alignment.

datasets:
  original: corpus.tsv

stages:
  - train

# It ends when the trainer stops early.
train:
  - original 1.0
  - until original inf

modifiers:
  - UpperCase: 0.07
  - TitleCase: 0.05
  - RemoveEndPunct: 0.2
  - Typos: 0.05
  - Noise: 0.0005
  - Tags: 0.005
    augment: 1
    tag: 0
    custom_detok_src: icu:en
    custom_detok_trg: icu:de
    spm_vocab_src: vocab.spm
    spm_vocab_trg: vocab.spm

seed: 1111
num_fields: 3
