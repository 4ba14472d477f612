"""The `msta` command."""

from ._common.command import new_app, run_app
from .commands import import_, push, stages, stats

app = new_app("Turn captions into a balanced, pseudo-labelled dataset with a language model.")
app.command("import")(import_.import_)
app.command("summarize")(stages.summarize)
app.command("label")(stages.label)
app.command("generate")(stages.generate)
app.command()(stages.imagine)
app.command()(stats.stats)
app.command()(push.push)


def main() -> None:
    run_app(app, "msta")
