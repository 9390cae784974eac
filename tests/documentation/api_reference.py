"""Writes docs/api.md from the docstrings: python -m tests.documentation.api_reference"""

import inspect
import re
import textwrap

import distfair
from tests.support.project import REPOSITORY

PAGE = REPOSITORY / "docs/api.md"
MARK = "<!-- `make format` writes the rest of this page from the docstrings. -->\n"
NAMES = ["run", "audit", "open_run", "evaluate", "rerank", "recommend", "compare", "export", "load_policy", "Session"]


def sections(name):
    """The docstring's paragraphs, each as its heading (or None) and its text."""
    for paragraph in re.split(r"\n\n(?=\S)", inspect.getdoc(getattr(distfair, name))):
        heading, _, body = paragraph.partition(":\n")
        yield (heading, textwrap.dedent(body)) if heading in ("Args", "Returns", "Example") else (None, paragraph)


def entry(name):
    signature = inspect.signature(getattr(distfair, name))
    bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    call = f"distfair.{name}{signature.replace(parameters=bare, return_annotation=signature.empty)}"
    yield f"## {name}\n\n```text\n{textwrap.fill(call, 110, subsequent_indent='    ')}\n```"
    for heading, text in sections(name):
        if heading == "Args":
            rows = (" ".join(each.split()).replace(": ", "` | ", 1) for each in re.split(r"\n(?=\S)", text))
            yield "| Parameter | Meaning |\n|---|---|\n" + "\n".join(f"| `{row} |" for row in rows)
        elif heading == "Example":  # The tests run it, unless it shows a prompt.
            yield f"```{'pycon' if text.startswith('>>>') else 'python'}\n{text}\n```"
        else:
            yield f"Returns: {text}" if heading else text


def page():
    blocks = [block for name in NAMES for block in entry(name)]
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n" + "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
