"""The three stages, which differ only in their settings, and `msta imagine`."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from .. import settings as kinds
from .._common.command import Encoding, options_from
from .._common.options import Output
from .._common.settings import Presets, resolve
from ..domains import DEFAULT, built_in_domains, load_domain
from ..llm.files import BUILT_IN
from ..llm.opening import check_model

Dataset = Annotated[
    str,
    typer.Argument(metavar="[IN]", help="A dataset. Default: standard input.", show_default=False),
]
Model = Annotated[
    str,
    typer.Option(
        metavar="M",
        help=f"A GGUF file, owner/repo:QUANT on the Hub, or one of {', '.join(BUILT_IN)}. "
        "With --server, the name that it serves.",
    ),
]
PromptFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A prompt in place of the built-in one.")
]
CacheFolder = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where answers are kept. Default: ~/.cache/msta.")
]
_DOMAIN_HELP = (
    f"A TOML file of the scene and its events, or one of {', '.join(built_in_domains())}."
)
Domain = Annotated[
    str | None,
    typer.Option(metavar="FILE", help=f"{_DOMAIN_HELP} Default: the input's, or else {DEFAULT}."),
]


def _command(stage: str, kind: type, presets: Presets, help: str) -> Callable[..., None]:
    @options_from(kind)
    def command(
        dataset: Dataset = "-",
        *,
        model: Model,
        output: Output = None,
        domain: Domain = None,
        preset: Annotated[str, typer.Option(help=f"One of: {', '.join(presets)}.")] = "default",
        prompt: PromptFile = None,
        cache: CacheFolder = None,
        encoding: Encoding = "utf-8",
        **settings: Any,
    ) -> None:
        from .._common.outputs import claim_file
        from .._common.records import is_dataset, read_records, write_records

        # In a pipe, the input may be hours away: find a mistyped option before waiting for it.
        options: kinds.StageSettings = resolve(kind, presets, preset, settings)
        check_model(model, options)
        if domain is not None:
            load_domain(domain)
        # A shard writes no dataset, and the jobs of an array must not lock each other out.
        target = None if options.shard else output
        with claim_file(target, is_dataset, inputs=[dataset, prompt, model, domain]):
            run = getattr(import_module(f"..stages.{stage}", __package__), stage)
            # An iterator, so that the stage holds the only reference to each record it replaces.
            records = iter(read_records(dataset, encoding))
            settings |= {"domain": domain, "preset": preset, "prompt": prompt, "cache": cache}
            if done := run(records, model, **settings):
                write_records(done, target)

    command.__doc__ = help
    return command


summarize = _command(
    "summarize",
    kinds.SummarizeSettings,
    kinds.SUMMARIZE_PRESETS,
    "Stage I: add a one-sentence summary of each training video.",
)
label = _command(
    "label",
    kinds.LabelSettings,
    kinds.LABEL_PRESETS,
    "Stage II: score each training caption from 0 to 1, with summaries as examples.",
)
generate = _command(
    "generate",
    kinds.GenerateSettings,
    kinds.GENERATE_PRESETS,
    "Stage III: add abnormal sentences until the classes balance.",
)


@options_from(kinds.ImagineSettings)
def imagine(
    *,
    domain: Annotated[str, typer.Option(metavar="FILE", help=_DOMAIN_HELP)],
    model: Model,
    output: Output = None,
    prompt: PromptFile = None,
    cache: CacheFolder = None,
    **settings: Any,
) -> None:
    """Write normal and abnormal sentences from a domain alone, with no captions."""
    from .._common.outputs import claim_file
    from .._common.records import is_dataset, write_records
    from ..stages.imagine import imagine

    with claim_file(output, is_dataset, inputs=[domain, prompt, model]):
        write_records(imagine(domain, model, prompt=prompt, cache=cache, **settings), output)
