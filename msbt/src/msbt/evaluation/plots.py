"""ROC and precision-recall plots."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from .._common.writes import atomic_file
from .metrics import Curve


def save_plots(curves: Mapping[str, Curve], level: str, folder: str | Path) -> None:
    """Write `roc.png` and `precision-recall.png`. Each curve must hold both classes."""
    figures = {name: Figure((5, 5), layout="constrained") for name in ("roc", "precision-recall")}
    roc, precise = (figure.subplots() for figure in figures.values())
    for name, curve in curves.items():
        roc.plot(*curve.roc(), label=f"{name}: AUC {100 * curve.auc():.2f}")
        precision, recall = curve.precision_recall()
        precise.step(recall, precision, where="pre", label=f"{name}: AP {100 * curve.ap():.2f}")

    roc.plot([0, 1], [0, 1], ":", color="grey", label="chance")
    precise.plot([0, 1], [precision[-1]] * 2, ":", color="grey", label="chance")
    roc.set(title=f"ROC over {level}", xlabel="False positive rate", ylabel="True positive rate")
    precise.set(title=f"Precision and recall over {level}", xlabel="Recall", ylabel="Precision")
    roc.legend(loc="lower right")
    precise.legend(loc="upper right")
    for name, figure in figures.items():
        figure.axes[0].set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
        with atomic_file(Path(folder) / f"{name}.png") as file:
            figure.savefig(file, format="png", dpi=150)
