"""The named decisions that a program is generated from."""

import random
import zlib

import numpy as np

from .program import Dynamic


class Choices:
    """Answers each question from `pins`, or else at random.

    The function follows from the seed alone, and its inputs from the seed and the round, so one
    compilation serves many rounds. Options are listed simplest first, which is the way a failure
    shrinks; repeating one makes it likelier.
    """

    def __init__(self, seed, round=0, pins=None, preferred=None):
        self.seed = seed
        self.round = round
        self.pins = pins or {}
        # Like pins, but ignored where other answers rule them out.
        self.preferred = preferred or {}
        self.has_fault = False
        # Goes before each name, so that one program can ask the same question twice.
        self.prefix = ""
        self.answers = {}
        self.options = {}
        self.rng = np.random.default_rng([zlib.crc32(str(seed).encode()), round])

    def pick(self, name, options, *, per_round=False):
        name, options = self.prefix + name, list(options)
        if name in self.pins:
            answer = self.pins[name]
        elif name in self.preferred and self.preferred[name] in options:
            answer = self.preferred[name]
        else:
            key = f"{self.seed} {name} {self.round if per_round else ''}"
            answer = random.Random(key).choice(options)
        self.answers[name], self.options[name] = answer, options
        return answer

    def flag(self, name, one_in=2, *, per_round=False):
        return self.pick(name, [False] * (one_in - 1) + [True], per_round=per_round)

    def size(self, name, options, *, static_one_in=8):
        if self.flag(f"static_{name}", static_one_in):
            return self.pick(name, options)
        return Dynamic(self.pick(name, options, per_round=True))

    def fault(self, name):
        """Whether to plant this fault in the inputs. There is never more than one."""
        if self.has_fault:
            return False
        pinned = [key for key in self.pins if key.startswith("bad_")]
        if pinned and f"bad_{name}" not in pinned:
            return False
        self.has_fault = self.flag(f"bad_{name}", self.pick("faults", [12]), per_round=True)
        return self.has_fault
