"""Quantizes a real model's token embeddings, and pools sentences from them.

Prints each format's size, its error against the float table, and its speed against
PyTorch. Needs `scripts/setup --peers`.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer

import rowq

DEFAULT_TEXT = Path(__file__).parents[1] / "LICENSE"
TABLE_NAMES = ("word_embeddings.weight", "wte.weight", "embed_tokens.weight")
PYTORCH = {"int8": "byte", "int4": "4bit", "int2": "2bit"}


def find_file(model: str, name: str) -> str:
    local = Path(model)
    if local.is_file():
        return str(local if local.suffix == Path(name).suffix else local.with_name(name))
    return str(local / name) if local.is_dir() else hf_hub_download(model, name)


def load_table(model: str) -> torch.Tensor:
    with safe_open(find_file(model, "model.safetensors"), "pt") as file:
        for name in file.keys():  # noqa: SIM118
            if name.endswith(TABLE_NAMES):
                return file.get_tensor(name).float().clone()
    raise ValueError(f"{model} has no tensor whose name ends in one of {TABLE_NAMES}")


def tokenize(model: str, text: Path) -> tuple[torch.Tensor, torch.Tensor]:
    """The tokens of all lines, and where each line starts."""
    tokenizer = Tokenizer.from_str(Path(find_file(model, "tokenizer.json")).read_text())
    tokenizer.no_padding()
    tokenizer.no_truncation()
    indices: list[int] = []
    offsets = []
    for line in text.read_text().splitlines():
        if tokens := tokenizer.encode(line.strip(), add_special_tokens=False).ids:
            offsets.append(len(indices))
            indices += tokens
    if not indices:
        raise ValueError(f"{text} holds no text")
    return torch.tensor(indices), torch.tensor(offsets)


def microseconds(call: Callable[[], object]) -> float:
    samples = []
    for _ in range(200):
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples) * 1e6


def report(table: torch.Tensor, indices: torch.Tensor, offsets: torch.Tensor) -> None:
    def pool_floats() -> torch.Tensor:
        return torch.nn.functional.embedding_bag(indices, table, offsets, mode="sum")

    def report_format(format: str) -> None:
        rows = rowq.quantize_rows(table, format)

        def pool() -> torch.Tensor:
            return rowq.embedding_bag(rows, indices, offsets, mode="sum")

        error = (pool() - exact).norm() / exact.norm()
        cosine = torch.cosine_similarity(pool(), exact).min()
        ours = microseconds(pool)
        line = f"{format:8}{rows.nbytes / 1e6:8.1f}{error:9.2%}{cosine:14.5f}{ours:10.0f}"
        if format in PYTORCH:
            peer = getattr(torch.ops.quantized, f"embedding_bag_{PYTORCH[format]}_rowwise_offsets")
            torch.testing.assert_close(pool(), peer(rows.data, indices, offsets), atol=1e-3, rtol=0)
            theirs = microseconds(lambda: peer(rows.data, indices, offsets))
            line += f"{theirs:13.0f}{theirs / ours:9.2f}x"
        print(line)

    exact = pool_floats()
    print(f"{len(table)} x {table.shape[1]} table, {len(offsets)} lines, {len(indices)} tokens")
    print("format        MB    error  least cosine   RowQ us   PyTorch us  speed-up")
    print(f"{'float32':8}{table.nbytes / 1e6:8.1f}{microseconds(pool_floats):46.0f}")
    for format in (*PYTORCH, "fp8"):
        report_format(format)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model",
        nargs="?",
        default="sentence-transformers/all-MiniLM-L6-v2",
        help="a name on the Hugging Face hub, a folder, or a .safetensors file "
        "with tokenizer.json beside it",
    )
    parser.add_argument("--text", type=Path, default=DEFAULT_TEXT, help="one sentence per line")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    try:
        rowq.set_num_threads(options.threads)
        inputs = load_table(options.model), *tokenize(options.model, options.text)
    except (OSError, SafetensorError, ValueError) as error:
        sys.exit(f"error: {error}")
    torch.set_num_threads(options.threads)
    report(*inputs)


if __name__ == "__main__":
    main()
