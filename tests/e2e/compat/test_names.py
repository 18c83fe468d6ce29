"""Every name in a release's headers is still there and means the same, as the compiler sees it.

clang lists what the release declares. A program made from that list prints each constant's value,
each member's place and whether each type matches, and must print the same with today's headers.
"""

import json
import re
import shutil
import subprocess

import pytest

from e2e.compat.releases import RELEASES, unpack_headers
from harness import BUILD

pytestmark = pytest.mark.unsanitized
PUBLIC = re.compile(r"infermeter(_|$)|INFERMETER_")
PRIVATE_TYPE = re.compile(r"imcore_|imcuda_|imshm_|unnamed|anonymous")

# The handles are opaque to users, but shared between releases: their members keep their places, and
# may change their names and types. They may also grow at the end.
HANDLES = {"infermeter", "infermeter_cuda"}
RENAMED = {"kept": "inherited", "draft": "buffer"}


def clang(include, *arguments, source):
    command = ["clang", f"-I{include}", "-xc", "-", *arguments]
    done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def includes(include):
    return "".join(f"#include <{path.relative_to(include)}>\n" for path in sorted(include.rglob("*.h")))


def children(node, kind):
    return [child for child in node.get("inner", []) if child["kind"] == kind]


def members(record, records, path=""):
    """The path and type of each member, down through structs and anonymous unions."""
    inline_records = iter(children(record, "RecordDecl"))
    for field in children(record, "FieldDecl"):
        name, type_name = field.get("name"), field["type"]["qualType"]
        if not name:
            yield from members(next(inner for inner in inline_records if "name" not in inner), records, path)
        elif type_name in records:
            yield from members(records[type_name], records, f"{path}{name}.")
        elif not name.startswith("reserved"):
            yield path + name, type_name


def facts(tree):
    """C expressions, whose values are what must not change."""
    declared = [node for node in children(tree, "RecordDecl") if "inner" in node]
    by_id = {node["id"]: node for node in declared}
    records = {f"struct {node['name']}": node for node in declared if node.get("name")}
    for enum in children(tree, "EnumDecl"):
        yield from (node["name"] for node in children(enum, "EnumConstantDecl") if PUBLIC.match(node["name"]))
    for node in children(tree, "FunctionDecl"):
        if PUBLIC.match(node["name"]):
            yield f"__builtin_types_compatible_p(__typeof__({node['name']}), {node['type']['qualType']})"
    for node in children(tree, "TypedefDecl"):
        name = node["name"]
        if not PUBLIC.match(name):
            continue
        yield f"_Alignof({name})" if name in HANDLES else f"sizeof({name})"
        record = by_id.get(node["inner"][0].get("ownedTagDecl", {}).get("id"), {})
        for path, type_name in members(record, records):
            yield f"offsetof({name}, {path})"
            yield f"sizeof((({name} *)0)->{path})"
            if name not in HANDLES and not PRIVATE_TYPE.search(type_name):
                yield f"__builtin_types_compatible_p(__typeof__((({name} *)0)->{path}), {type_name})"


def evaluate(include, head, expressions, program):
    prints = "".join(f'printf("%ld\\n", (long)({expression}));\n' for expression in expressions)
    clang(include, "-o", program, source=f"{head}int main(void) {{\n{prints}}}\n")
    return subprocess.check_output([program], text=True).split()


def macros(include, head):
    """Each public macro's number of parameters, and whether it takes more."""
    defined = re.findall(r"^#define (INFERMETER_\w+)(\([^)]*\))?", clang(include, "-dM", "-E", source=head), re.M)
    return {name: re.sub(r"\w+", "x", parameters) for name, parameters in defined}


def differences(released, today, folder):
    head = includes(released)
    tree = json.loads(clang(released, "-fsyntax-only", "-Xclang", "-ast-dump=json", source=head))
    expressions = list(facts(tree))
    assert len(expressions) > 500
    renamed = [re.sub(r"\w+", lambda word: RENAMED.get(word[0], word[0]), text) for text in expressions]
    then = evaluate(released, head, expressions, folder / "then")
    now = evaluate(today, head, renamed, folder / "now")
    changed = [text for text, old, new in zip(expressions, then, now, strict=True) if old != new]
    return changed + sorted(name for name, _ in macros(released, head).items() - macros(today, head).items())


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_its_functions_types_constants_macros_and_handles_are_unchanged(release, tmp_path):
    assert differences(unpack_headers(release, tmp_path), BUILD / "include", tmp_path) == []


def test_each_kind_of_change_is_noticed(tmp_path):
    changed = shutil.copytree(BUILD / "include", tmp_path / "changed")
    for file, before, after in (
        ("infermeter.h", "infermeter_tokens(infermeter *m, uint32_t", "infermeter_tokens(infermeter *m, uint64_t"),
        ("infermeter.h", "INFERMETER_ERROR\n}", "INFERMETER_ERROR = 9\n}"),
        ("infermeter.h", "uint32_t swapped;", "int32_t swapped;"),
        ("infermeter.h", "uint32_t group;", "uint16_t group, padding;"),
        ("infermeter/step.h", "#define INFERMETER_STEP_SCOPE", "// INFERMETER_STEP_SCOPE"),
    ):
        (changed / file).write_text((changed / file).read_text().replace(before, after))
    found = differences(unpack_headers(RELEASES[0], tmp_path), changed, tmp_path)
    names = ["infermeter_tokens", "INFERMETER_ERROR", "swapped", "kept.group", "INFERMETER_STEP_SCOPE"]
    assert (len(found), [name for name in names if name not in " ".join(found)]) == (5, [])
