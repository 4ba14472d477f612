"""The `msbt` command."""

from ._common.command import new_app, run_app

app = new_app("Fuse text, RGB, flow and audio into an anomaly score for every frame.")


@app.callback()
def _group() -> None:
    pass


def main() -> None:
    run_app(app, "msbt")
