"""Runs the code that interpreter.py sends, a line of JSON at a time."""

import ast
import json
import os
import sys
import traceback


def run(code, names):
    statements = ast.parse(code).body
    last = statements.pop().value if isinstance(statements[-1], ast.Expr) else ast.Constant(None)
    exec(compile(ast.Module(statements, []), "<test>", "exec"), names)
    return eval(compile(ast.fix_missing_locations(ast.Expression(last)), "<test>", "eval"), names)


def main():
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    names = {"__name__": "test"}
    for line in sys.stdin:
        try:
            reply = {"value": repr(run(json.loads(line), names))}
        except BaseException as error:
            reply = {"raised": f"{type(error).__name__}: {error}", "traceback": traceback.format_exc()}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
