"""Prints IR with each preset of a list in both of its spellings, and what FileCheck should see."""

import re
import sys
from pathlib import Path

OPTIONS = [{"G": "16", "S": "f16", "Z": "f32"}, {"G": "1000", "S": "bf16", "Z": "bf16"}]

first_names = {}
for line in Path(sys.argv[1]).read_text().splitlines():
    for options in OPTIONS if line[:1].isalpha() else []:
        preset, fields = re.sub("[GSZ]", lambda key, o=options: o[key[0]], line).split(": ", 1)
        # Two makers may have names for the same fields.
        name, comma, rest = first_names.setdefault(fields, preset).partition(",")
        for spelling in (preset, fields):
            print(f"// CHECK: #rowq.row_format<{name}, columns = 512{comma}{rest}, align = 2>")
            attribute = f"#rowq.row_format<{spelling}, align = 2, columns = 512>"
            print(f"module attributes {{test.format = {attribute}}} {{}}")
