"""Assembles CUDA kernels where there is no GPU to run them."""

import functools
import os
import zlib

import rowq

from . import commands

# Only the later one converts fp8 in hardware.
CHIPS = ["sm_80", "sm_90"]


@functools.lru_cache(maxsize=1)
def assemble(text, fuse):
    chip = CHIPS[zlib.crc32(text.encode()) % len(CHIPS)]
    ptx = rowq.ir.Module(text).emit("asm", f"cuda:{chip}", fuse=fuse)
    commands.run("ptxas", f"-arch={chip}", "-O1", "-o", os.devnull, "-", input=ptx.encode())
