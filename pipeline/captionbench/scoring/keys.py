"""The metrics' names, in the order of the papers' tables."""

BLEU_KEYS = ("bleu1", "bleu2", "bleu3", "bleu4")
METRIC_KEYS = (*BLEU_KEYS, "meteor", "rouge_l", "cider", "spice", "spice_spacy")
