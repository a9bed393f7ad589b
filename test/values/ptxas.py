"""Assembles CUDA kernels where there is no GPU to run them."""

import functools
import os
import re
import zlib

import rowq

from . import commands

# The first lacks bf16 and a maximum that keeps NaN, and only the last converts fp8 in hardware.
CHIPS = ["sm_75", "sm_80", "sm_90"]

_BITS = {"rs": 16, "r": 32, "rd": 64}
# An instruction's first type is that of its result.
_WRITES_A_FLOAT = re.compile(r"^\s*[a-z.]+\.b?f\d+(?:\.\w+)?\s+(%r\w+),", re.M)


def check_narrow_stores(ptx):
    """ptxas takes a narrow store of what a float instruction wrote for a conversion."""
    for kernel in ptx.split(".entry"):
        floats = set(_WRITES_A_FLOAT.findall(kernel))
        for store in re.finditer(r"st\.\S*\.[bu](\d+)\s+\[.*\], (.*);", kernel):
            for register, kind in re.findall(r"(%(r[sd]?)\d+)", store[2]):
                assert register not in floats or _BITS[kind] == int(store[1]), store[0]


def assemble_for(text, chip, fuse=True):
    ptx = rowq.ir.Module(text).emit("asm", f"cuda:{chip}", fuse=fuse)
    check_narrow_stores(ptx)
    commands.run("ptxas", f"-arch={chip}", "-O1", "-o", os.devnull, "-", input=ptx.encode())


@functools.lru_cache(maxsize=1)
def assemble(text, fuse):
    assemble_for(text, CHIPS[zlib.crc32(text.encode()) % len(CHIPS)], fuse)
