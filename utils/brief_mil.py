"""Shortens MIL text for the examples of the pass reference. As a script, it is a filter."""

import re
import sys

WIDTH = 100
TYPE = r"(?:tensor<\w+, \[[^\]]*\]>|\w+)"
BLOB = r"BLOBFILE\(path = [^)]*\), offset = [^)]*\)\)"
CONSTANT = re.compile(rf"^ *{TYPE} (\w+) = const\(\)\[.*val = (.*)\];\n", re.M)


def wrap(line: str) -> str:
    """Breaks a long line between arguments."""
    first, *rest = re.split(r"(?<=,) (?=\w+ = |tensor<|state<)", line)
    lines = [first]
    for argument in rest:
        if len(lines[-1]) + len(argument) < WIDTH:
            lines[-1] += f" {argument}"
        else:
            lines.append(f"        {argument}")
    return "".join(f"{line}\n" for line in lines)


def brief(text: str) -> str:
    """The functions alone, with constants written in place and without their types."""
    text = re.sub(BLOB, "...", text)
    text = re.sub(r"-?0x[\da-f.]+p[-+]\d+", lambda m: f"{float.fromhex(m[0]):.5g}", text)
    text = re.sub(
        rf"(?<== ){TYPE}\((\[[^()]*\]|\"[^\"]*\"|-?\d[-+.\de]*|true|false|-inf)\)", r"\1", text
    )
    text = re.sub(r'\[name = "\w+"\]|name = "\w+", | \[FlexibleShapeInformation.*\]', "", text)
    outputs = {name for names in re.findall(r"-> \((.*)\)", text) for name in names.split(", ")}
    values = {name: value for name, value in CONSTANT.findall(text) if name not in outputs}
    text = CONSTANT.sub(lambda m: m[0] if m[1] in outputs else "", text)
    text = re.sub(r"(?:(?<== )|(?<=\()|(?<=, ))\w+(?=[,)])", lambda m: values.get(m[0], m[0]), text)
    lines = [line.strip() for line in text[text.index("func ") : text.rindex("}")].splitlines()]
    indented = (("" if line.startswith(("func", "}")) else "    ") + line for line in lines if line)
    return "".join(map(wrap, indented))


if __name__ == "__main__":
    sys.stdout.write(brief(sys.stdin.read()))
