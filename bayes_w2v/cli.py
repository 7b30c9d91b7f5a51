"""The ``bayes-w2v`` command."""

import argparse
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from inspect import signature
from pathlib import Path

lazy from matplotlib.figure import Figure

import bayes_w2v as bw
from bayes_w2v.common.files.atomic import is_stream
from bayes_w2v.common.notices import say
lazy from bayes_w2v.reading.files.lines import read_lines

_MODELS = {  # by name, so that --help imports no torch
    "skipgram": "SkipGram",
    "boltzmann": "Boltzmann",
    "negative-sampling": "NegativeSampling",
    "poisson": "Poisson",
    "negative-binomial": "NegativeBinomial",
    "cbow": "CBOW",
}
# The options that messages may name.
_OPTIONS = "text|cluster|time|groups|bins|document|encoding|min_count|min_documents|checkpoint"


def main(arguments: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(arguments)
    try:
        # Messages must not end up among the bytes of an output such as /dev/stdout.
        is_piped = "output" in args and is_stream(args.output)
        with warnings.catch_warnings(), redirect_stdout(sys.stderr if is_piped else sys.stdout):
            warnings.showwarning = lambda message, *_, **__: _say(message)
            args.run(args)
    except KeyboardInterrupt:
        return 130
    except (ValueError, TypeError, LookupError, OSError, MemoryError, bw.DivergenceError) as error:
        _say(error.args[0] if isinstance(error, KeyError) else error)
        return 1
    return 0


def _say(message: object) -> None:
    """With Python's ``name=`` spelled as this command's ``--name``."""
    flags = re.sub(rf"\b({_OPTIONS})=", lambda m: f"--{m[1].replace('_', '-')}=", str(message))
    say(f"bayes-w2v: {flags}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bayes-w2v", description=bw.__doc__)
    parser.add_argument("--version", action="version", version=bw.__version__)
    commands = parser.add_subparsers(required=True, metavar="command")

    def command(run: Callable[[argparse.Namespace], None], summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(run.__name__.removeprefix("_"), help=summary)
        added.set_defaults(run=run)
        return added

    demo = command(_demo, "fit the State of the Union addresses both ways")
    demo.add_argument("--figure", type=Path, default=Path("demo.png"), help="default: demo.png")

    fit = command(_fit, "fit text, and save the fit")
    fit.add_argument("source", type=Path, help="a text or table file, a folder, or a quoted glob")
    fit.add_argument("output", type=Path, help="the file to save the fit in")
    fit.add_argument("--overwrite", action="store_true", help="replace an existing output")
    fit.add_argument("--method", choices=["vi", "map", "laplace", "bootstrap"], default="vi")
    fit.add_argument("--model", choices=list(_MODELS), default="skipgram")
    fit.add_argument("--dim", type=dimension, default=100, help="a number or auto; default: 100")
    fit.add_argument("--subwords", action="store_true", help="let words share character n-grams")
    fit.add_argument("--window", type=int, default=5, help="default: 5")
    fit.add_argument("--min-count", type=int, default=5, help="default: 5")
    fit.add_argument("--subsample", type=float, default=1e-3, help="default: 0.001; 0 for none")
    fit.add_argument(
        "--document",
        choices=["line", "paragraph", "file"],
        help="what pairs never cross; default: a line of a file, a file of a folder",
    )
    fit.add_argument("--encoding", help="of files that are not UTF-8, such as cp1252")
    fit.add_argument("--text", metavar="COLUMN", help="of CSV, JSON, Parquet or Excel")
    fit.add_argument("--cluster", metavar="COLUMN", help="the independent unit, such as a speaker")
    fit.add_argument("--time", metavar="COLUMN", help="let vectors drift over this")
    fit.add_argument("--bins", help="of time: a number, or a period such as Y")
    fit.add_argument("--groups", metavar="COLUMN", help="let vectors vary by this")
    fit.add_argument("--keep-case", action="store_true", help="do not lower-case")
    fit.add_argument("--phrases", action="store_true", help="join pairs such as new_york")
    fit.add_argument("--stop-words", type=Path, metavar="FILE", help="words to drop")
    fit.add_argument("--min-documents", type=int, default=1, help="default: 1")
    fit.add_argument(
        "--independent-copies", action="store_true", help="count identical documents as evidence"
    )
    fit.add_argument("--checkpoint", type=Path, metavar="FOLDER", help="to resume a killed fit")
    fit.add_argument("--prior-scale", type=float, help="default: chosen from the data")
    fit.add_argument("--steps", type=int, help="default: by the size of the data")
    fit.add_argument("--seed", type=int, default=0)
    fit.add_argument("--quiet", action="store_true", help="show no progress bar")

    similar = command(_similar, "the nearest words, with intervals")
    similar.add_argument("fit", type=Path, help="a saved fit")
    similar.add_argument("words", nargs="+")
    similar.add_argument("--minus", nargs="+", default=[], help="words to subtract, for analogies")
    similar.add_argument("--topn", type=int, default=10, help="default: 10")
    similar.add_argument("--level", type=float, default=0.9, help="default: 0.9")

    evaluate = command(_evaluate, "score a fit on benchmarks or held-out text")
    evaluate.add_argument("fit", type=Path, help="a saved fit")
    evaluate.add_argument("--pairs", nargs="+", type=Path, default=[], help="word, word, rating")
    evaluate.add_argument("--analogies", nargs="+", type=Path, default=[], help="four words a line")
    evaluate.add_argument("--text", type=Path, help="held-out text, for log P(c | w) per pair")
    evaluate.add_argument("--column", help="of the text, if it is a table")
    evaluate.add_argument("--encoding", help="of files that are not UTF-8")

    drift = command(_drift, "the words that changed most, in a fit with slices")
    drift.add_argument("fit", type=Path, help="a fit made with --time or --groups")
    drift.add_argument("--across", choices=["time", "groups"])
    drift.add_argument("--topn", type=int, default=20, help="default: 20")

    export = command(_export, "write a fit's vectors for other tools")
    export.add_argument("fit", type=Path, help="a saved fit")
    export.add_argument("output", type=Path, help="word2vec text, or binary if named .bin")
    export.add_argument("--projector", action="store_true", help="a folder of TSV instead")
    export.add_argument("--overwrite", action="store_true", help="replace an existing output")
    return parser


def _demo(args: argparse.Namespace) -> None:
    _check_writable(args.figure)
    corpus = bw.Corpus(bw.datasets.state_of_the_union(), text="text")
    print("State of the Union addresses (American Presidency Project)", corpus, sep="\n")
    train, test = corpus.split(test=0.1)
    point = bw.fit(bw.SkipGram(dim=100), train, method="map")
    post = bw.fit(bw.SkipGram(dim=100), train, method="vi")
    for word in ("war", "jobs"):
        print(f"\nNearest to {word!r}, with 90% intervals")
        print(post.most_similar(word, topn=5).round(2).to_string(index=False))
    print(
        "\nHeld-out addresses", bw.compare({"map": point, "vi": post}, test, train=train), sep="\n"
    )

    figure = Figure(figsize=(11, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[1, 1.3])
    post.plot.neighbors("jobs", ax=left)
    words = "army navy troops cavalry taxes tariff deficit schools teachers college"
    post.plot.map(words.split(), ax=right)
    figure.savefig(args.figure, dpi=110)
    print(f"\nSaved {args.figure}")


def dimension(text: str) -> int | str:
    return text if text == "auto" else int(text)


def _fit(args: argparse.Namespace) -> None:
    _check_output(args, args.source)
    shared = (bw.priors.Subwords if args.subwords else bw.priors.Normal)(scale=args.prior_scale)
    asked = (bw.priors.RandomWalk, args.time), (bw.priors.Hierarchical, args.groups)
    varying = [kind(shared=shared) for kind, column in asked if column]
    prior = sum(varying[1:], varying[0]) if varying else shared
    model = getattr(bw, _MODELS[args.model])(args.dim, prior=prior)
    options = {name: vars(args)[name] for name in signature(bw.Corpus).parameters if name in args}
    options["bins"] = int(args.bins) if args.bins and args.bins.isdecimal() else args.bins
    stop_words = read_lines(args.stop_words, args.encoding) if args.stop_words else ()
    options["stop_words"] = " ".join(stop_words).replace(",", " ").split()
    corpus = bw.Corpus(**options, lowercase=not args.keep_case)
    print(corpus, flush=True)
    options = {name: vars(args)[name] for name in ("method", "seed", "steps", "checkpoint")}
    fit = bw.fit(model, corpus, **options, progress=not args.quiet)
    if fit.settings.get("unfinished"):  # it must not take the place of a finished fit
        fit.save(draft := args.output.with_name(f"{args.output.name}.unfinished"))
        print(f"Saved {draft}")
        raise KeyboardInterrupt
    fit.save(args.output)
    print(fit, f"Saved {args.output}", sep="\n")


def _similar(args: argparse.Namespace) -> None:
    fit = bw.load(args.fit)
    table = fit.most_similar(args.words, args.minus, topn=args.topn, level=args.level)
    print(table.dropna(axis=1).round(3).to_string(index=False))


def _evaluate(args: argparse.Namespace) -> None:
    if not (args.pairs or args.analogies or args.text):
        raise ValueError("Nothing to evaluate: pass --pairs, --analogies or --text")
    fit = bw.load(args.fit)
    for name, evaluate, paths in (
        ("Spearman", fit.evaluate_word_pairs, args.pairs),
        ("accuracy", fit.evaluate_analogies, args.analogies),
    ):
        for path in paths:
            score, used, skipped = evaluate(path, encoding=args.encoding)
            print(f"{path.name}: {name} {score:.3f} ({used:,.0f} used, {skipped:,.0f} skipped)")
    if args.text:
        unit = fit.settings.get("document")
        test = bw.Corpus(
            args.text,
            min_count=1,
            document=unit if unit == "paragraph" else None,
            text=args.column,
            tokenizer=bw.Tokenizer.from_settings(fit.settings),
            encoding=args.encoding,
        )
        print(f"{args.text.name}: log P(c | w) {fit.score(test):.3f} per pair")


def _drift(args: argparse.Namespace) -> None:
    fit = bw.load(args.fit)
    if not isinstance(fit, bw.SlicedFit):
        raise ValueError(f"{args.fit} has no slices. Fit it with --time or --groups.")
    table = fit.drift(args.across).head(args.topn).dropna(axis=1, how="all")
    print(table.round(3).to_string(na_rep=""))


def _export(args: argparse.Namespace) -> None:
    _check_output(args, args.fit, is_folder=args.projector)
    fit = bw.load(args.fit)
    (fit.save_projector if args.projector else fit.save_word2vec)(args.output)
    print(f"Saved {args.output}")


def _check_output(args: argparse.Namespace, source: Path, *, is_folder: bool = False) -> None:
    if is_stream(args.output):
        return
    if not (is_folder and args.output.is_dir()):
        _check_writable(args.output)
    if args.output.exists() and not args.overwrite:
        raise FileExistsError(f"{args.output} exists. Pass --overwrite to replace it.")
    if args.output.resolve() == source.resolve():
        raise ValueError(f"The output would replace {source} itself")


def _check_writable(path: Path) -> None:
    """Fail before the work, not after it."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a file")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise PermissionError(f"Cannot write {path}: its folder is missing or read-only")
