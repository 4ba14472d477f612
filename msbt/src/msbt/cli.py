"""The `msbt` command."""

from ._common.command import new_app, run_app
from .commands import caption, eval, extract, fit, grid, index, predict, scan, search

app = new_app("Fuse text, RGB, flow and audio into an anomaly score for every frame.")
app.command()(scan.scan)
app.command()(search.search)
app.command()(index.index)
app.command()(fit.fit)
app.command("eval")(eval.evaluate)
app.command()(extract.extract)
app.command()(caption.caption)
app.command()(predict.predict)
app.command()(grid.grid)


@app.callback()
def _group() -> None:
    pass


def main() -> None:
    run_app(app, "msbt")
