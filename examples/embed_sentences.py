"""Embeds sentences with all-MiniLM-L6-v2, compiled by gemmc, and ranks them by their likeness to the first.

    pip install 'gemmc[torch]' transformers
    python examples/embed_sentences.py "How do I make a loop faster?" "Tiling keeps data in the cache." "Cats purr."

The first run downloads the model, about 90 MB, from the Hugging Face hub.
"""

import sys

import torch
from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "How do I make a matrix product faster?",
    "Tile the loops so that they fit the cache.",
    "The cat is asleep.",
]

tokenizer, model = AutoTokenizer.from_pretrained(NAME), AutoModel.from_pretrained(NAME).eval()


@torch.compile(backend="gemmc")
def embed(tokens, mask):
    """The mean over each sentence's tokens, as a vector of length 1."""
    states = model(input_ids=tokens, attention_mask=mask).last_hidden_state
    return torch.nn.functional.normalize((states * mask[..., None]).sum(1))


sentences = sys.argv[1:] or SENTENCES
batch = tokenizer(sentences, padding=True, truncation=True, return_tensors="pt")
with torch.no_grad():
    vectors = embed(batch["input_ids"], batch["attention_mask"])
for likeness, sentence in sorted(zip((vectors @ vectors[0]).tolist(), sentences, strict=True), reverse=True):
    print(f"{likeness:5.2f}  {sentence}")
