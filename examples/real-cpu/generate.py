"""Generate a few words with distilgpt2, from huggingface.co."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"
PROMPT = "The capital of France is"

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL)
tokens = model.generate(**tokenizer(PROMPT, return_tensors="pt"), max_new_tokens=12)
text = tokenizer.decode(tokens[0])
print(f"torch {torch.__version__}: {text!r}")
if len(text.split()) <= len(PROMPT.split()):
    raise SystemExit("the model generated nothing")
