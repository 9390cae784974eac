"""report.html and figures/, and results in a notebook."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from distfair.display.formats import Block, to_text
from distfair.runs.run import Run

PAGE_FILE = "report.html"


class Displayed:
    """Shows its blocks as text at a prompt, and as HTML in a notebook."""

    def blocks(self) -> list[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return to_text(self.blocks())

    def _repr_html_(self) -> str:
        from distfair.report.render import templates

        return templates.get_template("notebook.html").render(blocks=self.blocks())


def write_page(run: Run) -> None:
    from distfair.report import facts, layout, render, svg

    with ThreadPoolExecutor(1) as background:
        background.submit(render.plotly_script)
        sections, data = layout.of(run)
        for figure in layout.figures(sections):
            run.folder.write(f"figures/{figure.name}.svg", svg.to_svg(figure))
    values: dict[str, Any] = {"record": run.record, "size": facts.size(run), "generated": facts.GENERATED}
    run.folder.write(PAGE_FILE, render.Renderer(data).page(sections=sections, **values))
