# A teacher's curriculum, as Mozilla's translation pipeline trains one: back-translated data at first, then only the
# original. Either program runs it:
#
#   flowtrain opustrainer --config teacher.yml marian --tsv --train-sets stdin --shuffle batches ...
#   opustrainer-train     --config teacher.yml marian --tsv --train-sets stdin --shuffle batches ...
#
# Each line of the files has a source, a target and their word alignment. The texts are ICU's tokens with spaces between
# them, and U+2581 stands for a space of the text. The trainer gets the two texts, joined again.

datasets:
  original: corpus.tsv
  backtranslated: backtranslated.tsv

stages:
  - pretrain
  - finetune

pretrain:
  - original 0.6
  - backtranslated 0.4
  - until backtranslated 2

# It ends when the trainer stops early.
finetune:
  - original 1.0
  - until original inf

modifiers:
  # Leave these two out if the source's script has no case.
  - UpperCase: 0.07
  - TitleCase: 0.05
  - RemoveEndPunct: 0.2
  # Leave this out unless the source's script spells sounds.
  - Typos: 0.05
  - Noise: 0.0005
  - Tags: 0.005
    augment: 1
    tag: 0
    custom_detok_src: icu:en
    custom_detok_trg: icu:de

seed: 1111
num_fields: 3
