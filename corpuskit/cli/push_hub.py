"""`corpuskit push-hub`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from corpuskit.cli.terminal import print_message
lazy from corpuskit.hub import push


def push_hub(
    corpus: Annotated[Path, typer.Argument(metavar="CORPUS", help="A directory that `corpuskit clean` wrote.")],
    repo: Annotated[str, typer.Argument(metavar="USER/NAME", help="The dataset repository.")],
    public: Annotated[
        bool, typer.Option("--public", help="Create a public repository, or push to one that is public.")
    ] = False,
    only_shareable: Annotated[
        bool, typer.Option("--only-shareable", help="Leave out pairs whose license is unknown or forbids sharing.")
    ] = False,
    i_hold_the_rights: Annotated[
        bool, typer.Option("--i-hold-the-rights", help="State that you may publish such pairs.")
    ] = False,
    private_data: Annotated[
        Literal["refuse", "mask", "drop", "warn", "allow"] | None,
        typer.Option(
            metavar="ACTION",
            help="For email addresses, phone, card and bank account numbers, and keys: refuse the push, "
            "mask them on both sides, drop those pairs, warn and send them, or allow them unchecked.",
            show_default="refuse with --public, otherwise warn",
        ),
    ] = None,
    shard_size: Annotated[float, typer.Option(metavar="MB", help="Approximate size of each uploaded file.")] = 300,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the card and list the files. Needs no token or network.")
    ] = False,
) -> None:
    """Publish a corpus on the Hugging Face Hub, in a private repository by default.

    Example: corpuskit push-hub corpus/ my-name/film-subtitles --dry-run
    """
    try:
        result = push.push_hub(
            corpus,
            repo,
            public=public,
            only_shareable=only_shareable,
            i_hold_the_rights=i_hold_the_rights,
            private_data=private_data,
            shard_size_mb=shard_size,
            dry_run=dry_run,
        )
    except KeyboardInterrupt:
        print_message("interrupted: rerun the command to resume")
        raise
    visibility = "private" if result.is_private else "public"
    if dry_run:
        sys.stdout.buffer.write(result.card.encode("utf-8"))
        for name, size in result.file_sizes.items():
            print_message(f"{name}: {size / 1e6:,.1f} MB")
        print_message(f"would push {result.pair_count:,} pairs and the card to {repo} ({visibility}); nothing was sent")
        return
    outcome = (
        f"pushed {result.pair_count:,} pairs" if result.has_changed else "nothing has changed, so no commit was made"
    )
    print_message(f"{outcome} ({visibility})")
    print(result.url)
