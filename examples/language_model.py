"""Gives a small language model a quantized head, which is the layer that makes its logits.

Prints the head's size, the perplexity on English text and the tokens that are generated per
second: first for the float model, then for each format and query precision. The rest of the
model stays float. Needs `scripts/setup --peers`.
"""

import argparse
import math
import statistics
import sys
import time
from pathlib import Path
from pydoc_data.topics import topics

import torch
import transformers

import rowq.torch

WINDOW = 512
PROMPT = 16
ROUNDS = 5


def read_manual() -> str:
    """The prose of Python's language reference, without its headings, tables and code."""
    blocks = (block for _, topic in sorted(topics.items()) for block in topic.split("\n\n"))
    prose = (" ".join(b.split()) for b in blocks if b[:1].isupper() and b.rstrip().endswith("."))
    return "\n\n".join(dict.fromkeys(prose))


def find_perplexity(model: torch.nn.Module, tokens: torch.Tensor) -> float:
    loss = 0.0
    for inputs, targets in zip(tokens[:-1].split(WINDOW), tokens[1:].split(WINDOW)):
        logits = model(inputs[None], use_cache=False).logits[0]
        loss += torch.nn.functional.cross_entropy(logits, targets, reduction="sum").item()
    return math.exp(loss / (len(tokens) - 1))


def find_speeds(
    model: torch.nn.Module, heads: list[torch.nn.Module], prompt: torch.Tensor, count: int
) -> list[float]:
    """Tokens per second in greedy decoding. The heads take turns, so other load slows all alike."""
    options = {"min_new_tokens": count, "max_new_tokens": count, "do_sample": False}
    seconds: list[list[float]] = [[] for _ in heads]
    for _ in range(ROUNDS):
        for head, own in zip(heads, seconds):
            model.set_output_embeddings(head)
            start = time.perf_counter()
            model.generate(prompt[None], attention_mask=torch.ones(1, len(prompt)), **options)
            own.append(time.perf_counter() - start)
    return [count / statistics.median(own) for own in seconds]


@torch.inference_mode()
def report(model: torch.nn.Module, tokens: torch.Tensor, options: argparse.Namespace) -> None:
    original = model.get_output_embeddings()
    heads, labels = [original], [("float32", "float32", original.weight.nbytes)]
    for format in options.formats:
        table = rowq.quantize_rows(original.weight, format)
        for precision in options.precisions:
            heads.append(rowq.torch.Linear.from_packed(table, original.bias, precision=precision))
            labels.append((format, precision, table.nbytes))
    print(f"{original.out_features} x {original.in_features} head, {len(tokens)} tokens")
    print("head      query         MB   perplexity" + "   tokens/s" * bool(options.generate))
    speeds = [""] * len(heads)
    if options.generate:
        speeds = [
            f"{x:11.1f}" for x in find_speeds(model, heads, tokens[:PROMPT], options.generate)
        ]
    for head, (format, precision, size), speed in zip(heads, labels, speeds):
        model.set_output_embeddings(head)
        perplexity = find_perplexity(model, tokens)
        print(f"{format:10}{precision:9}{size / 1e6:7.1f}{perplexity:13.2f}{speed}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model",
        nargs="?",
        default="HuggingFaceTB/SmolLM2-135M",
        help="a name on the Hugging Face hub, or a folder",
    )
    parser.add_argument("--text", type=Path, help="by default, Python's language reference")
    parser.add_argument("--tokens", type=int, default=2048, help="how much of the text to score")
    parser.add_argument("--generate", type=int, default=64, help="how many tokens to time, or 0")
    parser.add_argument("--formats", nargs="+", default=["int8", "q8_0", "q4_0", "int4"])
    precisions = rowq.ir.PRECISIONS
    parser.add_argument("--precisions", nargs="+", choices=precisions, default=precisions)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    if options.tokens < 2:
        parser.error(f"--tokens must be at least 2, got {options.tokens}")
    if not 0 <= options.generate <= WINDOW - PROMPT:
        parser.error(f"--generate must be from 0 to {WINDOW - PROMPT}, got {options.generate}")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        rowq.set_num_threads(options.threads)
        torch.set_num_threads(options.threads)
        text = options.text.read_text("utf-8") if options.text else read_manual()
        tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
        tokens = tokenizer(text).input_ids[: options.tokens]
        if len(tokens) < 2:
            raise ValueError(f"{options.text} must hold 2 tokens or more, got {len(tokens)}")
        model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype="float32")
        report(model, torch.tensor(tokens), options)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
