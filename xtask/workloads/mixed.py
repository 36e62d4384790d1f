"""Ordinary Python work of many kinds, for the given number of rounds."""

import ast
import collections
import decimal
import difflib
import inspect
import json
import pickle
import random
import re
import sys
import textwrap


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def one_round(source: str, rng: random.Random) -> None:
    compile(ast.parse(source), "difflib", "exec")
    words = re.findall(r"\w+", source)
    counts = collections.Counter(word.lower() for word in words)
    rows = [{"word": w, "count": n, "score": rng.random()} for w, n in counts.items()]
    rows = pickle.loads(pickle.dumps(json.loads(json.dumps(rows, indent=1))))
    rows.sort(key=lambda row: (row["score"], row["word"]))
    lines = textwrap.wrap(" ".join(words[:4000]), 60)
    list(difflib.unified_diff(lines, rng.sample(lines, len(lines))))
    sum(decimal.Decimal(n).sqrt() for n in range(2000))
    fibonacci(23)


text, generator = inspect.getsource(difflib), random.Random(1)
for _ in range(int(sys.argv[1])):
    one_round(text, generator)
