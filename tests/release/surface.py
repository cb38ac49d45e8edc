"""Lists the documented names outside the Java API, one fact a line. Gradle's checkRelease and recordRelease run it.

A line that was released must stay true, so a compatible change only adds lines.
"""

import argparse
import ast
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
PYTHON_SOURCE = ROOT / "python/src"
SETTING = re.compile(r"(ai\.rapids|spark\.rmm)(\.[a-z][\w-]*)+|(RMM|NVTX)(_[A-Z0-9]+)+|CUDA_VISIBLE_DEVICES")
# Numba looks the second one up by name.
PUBLIC_DESPITE_UNDERSCORE = {"__version__", "_numba_memory_manager"}


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def jdk_tool(name: str) -> Path:
    return Path(os.environ["JAVA_HOME"], "bin", name)


def c_api() -> Iterator[str]:
    symbols = output_of("nm", "--dynamic", "--defined-only", Path(os.environ["NATIVE_FOLDER"], "librmm_rs.so"))
    yield from (f"export {name}" for name in re.findall(r" T (rmm_rs_\w+)", symbols))

    # Preprocessed, so that neither a comment nor a disabled section counts.
    header = output_of("cc", "-E", "-P", "-dD", ROOT / "native/ffi/include/rmm_rs.h")
    yield from re.findall(r"(?m)^#define RMM_RS_\w+ \S.*", header)
    for declaration in re.sub(r"(?m)^#.*", "", header).split(";"):
        if "rmm_rs_" in declaration:
            # A parameter's name binds no caller.
            yield re.sub(r"(?:(?<=\*)| )(?!rmm_rs_)\w+(?=[,)])", "", " ".join(declaration.split()))


def parse(module: str) -> ast.Module:
    path = PYTHON_SOURCE.joinpath(*module.split("."))
    return ast.parse((path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text())


def definitions(body: list[ast.stmt]) -> dict[str, ast.stmt]:
    """Maps each name that a module or class binds to its statement, following the package's own imports."""
    found: dict[str, ast.stmt] = {}
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            found[node.name] = node
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            found.update((ast.unparse(target), node) for target in targets)
        elif isinstance(node, ast.ImportFrom) and node.module and node.module.startswith("rmm_rs."):
            source = definitions(parse(node.module).body)
            found.update(
                (alias.asname or alias.name, source[alias.name]) for alias in node.names if alias.name in source
            )
    return found


def calls(name: str, parameters: ast.arguments) -> Iterator[str]:
    """Lists each length of call that works, so that a new optional parameter passes and a required one does not."""
    positional = [f"{each.arg} by position" for each in parameters.posonlyargs] + [each.arg for each in parameters.args]
    keywords = [
        (each.arg, default) for each, default in zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True)
    ]
    required_keywords = [f"{keyword}=..." for keyword, default in keywords if default is None]
    required = len(positional) - len(parameters.defaults)
    for count in range(required, len(positional) + 1):
        yield f"{name}({', '.join(positional[:count] + required_keywords)})"
    for parameter, default in [*zip(positional[required:], parameters.defaults, strict=True), *keywords]:
        if default is not None:
            yield f"{name}: {parameter} defaults to {ast.unparse(default)}"


def describe(name: str, node: ast.stmt) -> Iterator[str]:
    yield name
    if isinstance(node, ast.FunctionDef):
        if "property" not in map(ast.unparse, node.decorator_list):
            yield from calls(name, node.args)
    elif isinstance(node, ast.ClassDef):
        yield from (f"{name} extends {ast.unparse(base)}" for base in node.bases)
        for member, definition in definitions(node.body).items():
            if member == "__init__" or not member.startswith("_"):
                yield from describe(f"{name}.{member}", definition)


def python_api() -> Iterator[str]:
    """Reads the source, since importing an allocator needs its client and a GPU."""
    for path in PYTHON_SOURCE.rglob("*.py"):
        module = ".".join(path.relative_to(PYTHON_SOURCE).with_suffix("").parts).removesuffix(".__init__")
        if "._" not in module:
            yield module
            found = definitions(parse(module).body)
            listed = found.get("__all__")
            exported = set(ast.literal_eval(listed.value)) if isinstance(listed, ast.Assign) else set()
            for name in (exported | PUBLIC_DESPITE_UNDERSCORE) & found.keys():
                yield from describe(f"{module}.{name}", found[name])


def string_literals() -> Iterator[tuple[str, str]]:
    """Pairs each part of the product with the whole strings that its code uses."""
    for part in ("library", "spill", "spark", "cudf"):
        classes = (ROOT / "java" / part / "build/classes/java/main").rglob("*.class")
        # The compiler has joined each prefix to its name, and no instruction loads an unused constant.
        code = output_of(jdk_tool("javap"), "-c", "-p", *classes)
        yield from ((part, text) for text in re.findall(r"(?m)^ +\d+: ldc(?:_w)? .*?// String (.*)", code))
    # Comments and characters are matched only to be passed over. Clippy refuses a constant that nothing uses.
    rust_token = re.compile(r"""//[^\n]*|/\*.*?\*/|'\\?.'|"((?:\\.|[^"\\])*)\"""", re.DOTALL)
    for path in ROOT.glob("native/*/src/**/*.rs"):
        yield from (("native", text) for text in rust_token.findall(path.read_text()))
    for path in PYTHON_SOURCE.rglob("*.py"):
        arguments = (
            each for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call) for each in node.args
        )
        yield from (("python", str(each.value)) for each in arguments if isinstance(each, ast.Constant))


def settings() -> Iterator[str]:
    """Names the part too, so that the plugin's use of a property does not vouch for the library's."""
    return (f"{part} {text}" for part, text in string_literals() if SETTING.fullmatch(text))


def command_line(classpath: str, *command: str) -> Iterator[str]:
    """Reads the first column of the help, which picocli makes from what it parses."""
    name = " ".join(("rmm-rs", *command))
    yield name
    usage = output_of(
        jdk_tool("java"), "-XX:TieredStopAtLevel=1", "-cp", classpath, "rmmrs.cli.Main", *command, "--help"
    )
    for short, flag, value in re.findall(r"(?m)^  (?:(-\w), | {4})(--[\w-]+)(=?)", usage):
        yield from (f"{name} {each}{value and ' VALUE'}" for each in (short, flag) if each)
    yield from (f"{name} {operand}" for operand in re.findall(r"(?m)^ {6}([A-Z]+) ", usage))
    commands = usage.partition("\nCommands:\n")[2].partition("\n\n")[0]
    for subcommand in re.findall(r"(?m)^  ([a-z][\w-]*)", commands):
        yield from command_line(classpath, *command, subcommand)


def is_documented(surface: str, fact: str, manual: str) -> bool:
    """The header and the help are references themselves. A Python class or function brings its members along."""
    if surface == "settings":
        return fact.split()[1] in manual
    if surface == "python":
        names = [name for name in re.split(r"\W", fact.split()[0]) if name not in {"rmm_rs", "allocators"}]
        return not names or names[0].lower() in manual.lower() or names[0] in PUBLIC_DESPITE_UNDERSCORE
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["check", "record"])
    parser.add_argument("classpath", help="the class path of the command line")
    parser.add_argument("pages", nargs="*", type=Path, help="the pages whose names are promised")
    options = parser.parse_args()
    manual = "\n".join(page.read_text() for page in options.pages)
    surfaces = {"c": c_api(), "python": python_api(), "settings": settings(), "cli": command_line(options.classpath)}
    gone: list[str] = []
    for name, facts in surfaces.items():
        file, current = HERE / f"recorded/{name}.txt", set(facts)
        if options.action == "record":
            file.write_text("".join(f"{fact}\n" for fact in sorted(current) if is_documented(name, fact, manual)))
        else:
            gone += (f"{file.name}: {fact}" for fact in file.read_text().splitlines() if fact not in current)
    if gone:
        print("The last release had these, and they have gone or changed:", *gone, sep="\n  ", file=sys.stderr)
    return 1 if gone else 0


if __name__ == "__main__":
    sys.exit(main())
