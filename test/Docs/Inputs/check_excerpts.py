"""Checks that the listings of a Markdown page are excerpts of what they claim to show.

A listing follows either `<!-- From FILE -->` or, directly, the `sh` block that prints it. Its
lines appear in that order, with any lines between them. `...` is any text, and `%name` any value.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

LISTING = re.compile(
    r"(?:<!-- From (\S+) -->|```sh\n((?:(?!```).)*)```)\n```\w+\n(.*?)```", re.DOTALL
)
VALUE = r"%[\w#:-]*\w"


def to_pattern(line):
    pieces = re.split(rf"(\.\.\.|{VALUE}|\s+)", line)
    return "".join(
        ".*"
        if p == "..."
        else VALUE
        if p.startswith("%")
        else r"\s+"
        if p.isspace()
        else re.escape(p)
        for p in pieces
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("--root", type=Path, required=True, help="of the sources")
    parser.add_argument("--build", required=True, help="what build/ stands for")
    options = parser.parse_args()

    listings = LISTING.findall(options.page.read_text())
    for file, command, listing in listings:
        if file:
            text = (options.root / file).read_text()
        else:
            text = subprocess.check_output(
                ["sh", "-c", command.replace("build/", '"$0"/'), options.build],
                cwd=options.root,
                stderr=subprocess.STDOUT,
                text=True,
            )
        # Without the comments that end lines of assembly.
        remaining = map(str.strip, re.sub(r" # .*", "", text).splitlines())
        for line in map(str.strip, listing.splitlines()):
            pattern = re.compile(to_pattern(line))
            if line not in ("", "...") and not any(map(pattern.fullmatch, remaining)):
                sys.exit(f"{options.page}: {file or command.strip()} no longer shows:\n{line}")
    print(f"{len(listings)} listings")


if __name__ == "__main__":
    main()
