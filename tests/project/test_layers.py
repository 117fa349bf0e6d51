"""The product's dependencies point one way, and only its top layers print."""

import json

import pytest
from project import structure
from support import BUILD, SOURCE, run

RULES = {
    structure.upward_uses: "A layer may use only the layers below it",
    structure.folder_cycles: "Subfolders may not depend on each other in a cycle",
    structure.module_cycles: "Files may not depend on each other in a cycle",
    structure.duplicate_tags: "A struct, union or enum tag may be defined only once",
    structure.process_wide_calls: "Only cli/ may exit, or choose stdout or stderr",
    structure.printing_below_output: "Only output/ and cli/ may print results",
}


@pytest.fixture(scope="module")
def product():
    product = structure.Product(SOURCE, BUILD)
    assert {structure.layer_of(file) for file in product.texts} == set(structure.MAY_USE)
    assert "tw_error_set" in set().union(*product.undefined.values())
    return product


@pytest.mark.parametrize("check", RULES)
def test_the_product_follows_the_rule(product, check):
    if found := check(product):
        pytest.fail("\n".join([f"{RULES[check]} ({len(found)} found):", *found]), pytrace=False)


def violations(folder, files):
    """Builds a small product from `files`, and returns the messages of each check that fails."""
    entries = []
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")
    for name in files:
        if name.endswith(".c"):
            entries.append({"file": name, "output": f"{len(entries)}.o"})
            run("gcc", "-c", "-I.", name, "-o", entries[-1]["output"], cwd=folder)
    (folder / "compile_commands.json").write_text(json.dumps(entries))
    product = structure.Product(folder, folder)
    return {check: found for check in RULES if (found := check(product))}


def calls(caller, callee):
    return f"void {callee}(void); void {caller}(void) {{ {callee}(); }}"


def test_a_sound_product_passes(tmp_path):
    assert violations(tmp_path, {
        "base/a.h": "struct a { int x; }; struct b; // struct a { is not defined here",
        "base/a.c": '#include "base/a.h"\nconst char *text = "struct a {"; void a(void) {}',
        "decoder/types.h": "",
        "decoder/pt/b.c": '#include "decoder/types.h"\n' + calls("b", "a"),
        "decoder/top.c": calls("top", "b"),
        "output/c.c": '#include <stdio.h>\nvoid c(FILE *to) { fprintf(to, "%d", 1); }',
    }) == {}


@pytest.mark.parametrize("check, files, expected", [
    (structure.upward_uses, {"analysis/a.c": '#include "output/b.h"', "output/b.h": ""},
     "analysis/a.c includes output/b.h"),
    (structure.upward_uses, {"collector/a.c": calls("a", "b"), "decoder/b.c": "void b(void) {}"},
     "collector/a.c uses b"),
    (structure.module_cycles,
     {"base/a.c": '#include "base/b.h"', "base/a.h": "", "base/b.h": '#include "base/a.h"'},
     "base/a -> base/b -> base/a"),
    (structure.module_cycles,
     {"base/a.c": calls("a", "b"), "base/b.c": calls("b", "c"), "base/c.c": calls("c", "a")},
     "base/a -> base/b -> base/c -> base/a"),
    (structure.folder_cycles,
     {"image/deep/x/a.c": calls("a", "b"), "image/deep/y/b.c": calls("b", "c"),
      "image/deep/x/c.c": "void c(void) {}"},
     "image/deep/x/ -> image/deep/y/ -> image/deep/x/"),
    (structure.folder_cycles,
     {"image/x/a.c": calls("a", "b"), "image/b.c": calls("b", "c"),
      "image/x/c.c": "void c(void) {}"},
     "image/b -> image/x/ -> image/b"),
    (structure.duplicate_tags,
     {"base/a.c": "/* two\nlines */ enum state { A };",
      "cli/b.h": "struct __attribute__((packed)) state\n{ int x; };"},
     "state: base/a.c:2, cli/b.h:1"),
    (structure.process_wide_calls, {"output/a.c": "#include <stdlib.h>\nvoid a(void) { exit(1); }"},
     "output/a.c uses exit"),
    (structure.printing_below_output,
     {"analysis/a.c": '#include <stdio.h>\nvoid a(FILE *to) { fputs("text", to); }'},
     "analysis/a.c uses f"),
])
def test_each_check_can_fail(tmp_path, check, files, expected):
    found = violations(tmp_path, files)
    assert list(found) == [check]
    assert len(found[check]) == 1 and found[check][0].startswith(expected)
