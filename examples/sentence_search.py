"""Searches English sentences by their meaning, in a quantized table of their embeddings.

One sentence in ten is kept out of the table and serves as a query. For each format and query
precision, this prints the recall: the share of a float search's results that RowQ finds too.
Needs `scripts/setup --peers`.
"""

import argparse
import re
import sys
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics

import torch
import transformers

import rowq

QUERY_STEP = 10
BATCH = 64


def read_sentences(path: Path | None) -> list[str]:
    """Each line of a file, or each sentence of Python's language reference, once."""
    if path:
        found = path.read_text("utf-8-sig").splitlines()
    else:
        blocks = (block for _, topic in sorted(topics.items()) for block in topic.split("\n\n"))
        prose = (block for block in blocks if block.lstrip()[:1].isupper())
        parts = (part for block in prose for part in re.split(r"(?<=\.)\s+(?=[A-Z])", block))
        found = [part for part in parts if part.endswith(".") and len(part.split()) > 5]
    return list(dict.fromkeys(" ".join(line.split()) for line in found if line.strip()))


def load_encoder(name: str) -> Callable[[list[str]], torch.Tensor]:
    """A function from sentences to the means of their tokens' last states."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name, dtype="float32")

    @torch.inference_mode()
    def encode(sentences: list[str]) -> torch.Tensor:
        vectors = torch.empty(len(sentences), model.config.hidden_size)
        # Sentences of like length need little padding.
        for batch in torch.tensor([len(s) for s in sentences]).argsort(stable=True).split(BATCH):
            texts = [sentences[i] for i in batch]
            inputs = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
            mask = inputs.attention_mask[..., None]
            vectors[batch] = (model(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1)
        return vectors

    return encode


def report(rows: torch.Tensor, queries: torch.Tensor, options: argparse.Namespace) -> None:
    tables = {format: rowq.quantize_rows(rows, format) for format in options.formats}
    expected = (queries @ torch.nn.functional.normalize(rows).T).topk(options.k).indices
    print(f"{len(rows)} x {rows.shape[1]} table, {len(queries)} queries, top {options.k}")
    print("format  bytes per row" + "".join(f"{name:>9}" for name in options.precisions))
    for format, table in tables.items():
        line = f"{format:8}{table.nbytes // len(table):13}"
        for precision in options.precisions:
            _, found = rowq.topk(queries, table, options.k, metric="cosine", precision=precision)
            line += f"{(found[:, :, None] == expected[:, None]).any(2).float().mean():9.1%}"
        print(line, flush=True)


def search(options: argparse.Namespace) -> None:
    sentences = read_sentences(options.text)
    stored = [sentence for i, sentence in enumerate(sentences) if i % QUERY_STEP]
    if not 1 <= options.k <= len(stored):
        raise ValueError(
            f"-k must be from 1 to the {len(stored)} stored sentences, got {options.k}"
        )
    encode = load_encoder(options.model)
    rows = encode(stored)
    report(rows, encode(sentences[::QUERY_STEP]), options)
    if options.ask:
        table = rowq.quantize_rows(rows, options.formats[0])
        scores, found = rowq.topk(encode([options.ask])[0], table, options.k, metric="cosine")
        print(f"\nNearest to {options.ask!r} in {table.format}:")
        for score, row in zip(scores, found):
            print(f"{score:6.3f}  {stored[row]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model",
        nargs="?",
        default="sentence-transformers/all-MiniLM-L6-v2",
        help="a name on the Hugging Face hub, or a folder",
    )
    parser.add_argument(
        "--text", type=Path, help="one sentence per line; by default, Python's language reference"
    )
    parser.add_argument("--ask", help="a question whose results are printed too")
    parser.add_argument("-k", type=int, default=10, help="how many results a query has")
    parser.add_argument("--formats", nargs="+", default=["int8", "q8_0", "q4_0", "int4", "int2"])
    precisions = rowq.ir.PRECISIONS
    parser.add_argument("--precisions", nargs="+", choices=precisions, default=precisions)
    transformers.logging.disable_progress_bar()
    try:
        search(parser.parse_args())
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
