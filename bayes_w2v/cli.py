"""The ``bayes-w2v`` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import bayes_w2v as bw


def main(arguments: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(arguments)
    try:
        args.run(args)
    except KeyboardInterrupt:
        return 130
    except (ValueError, LookupError, OSError, bw.DivergenceError) as error:
        message = error.args[0] if isinstance(error, KeyError) else error
        print(f"bayes-w2v: {message}", file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bayes-w2v", description=bw.__doc__)
    parser.add_argument("--version", action="version", version=bw.__version__)
    commands = parser.add_subparsers(required=True, metavar="command")

    demo = commands.add_parser("demo", help="fit the State of the Union addresses both ways")
    demo.add_argument("--figure", type=Path, default=Path("demo.png"), help="default: demo.png")
    demo.set_defaults(run=_demo)

    fit = commands.add_parser("fit", help="fit a text file or a folder, and save the fit")
    fit.add_argument("source", type=Path, help="a text file or a folder of them")
    fit.add_argument("output", type=Path, help="the file to save the fit in")
    fit.add_argument("--overwrite", action="store_true", help="replace an existing output")
    fit.add_argument("--method", choices=["vi", "map", "laplace", "bootstrap"], default="vi")
    fit.add_argument("--model", choices=["skipgram", "boltzmann"], default="skipgram")
    fit.add_argument("--dim", type=int, default=100, help="default: 100")
    fit.add_argument("--window", type=int, default=5, help="default: 5")
    fit.add_argument("--min-count", type=int, default=5, help="default: 5")
    fit.add_argument("--subsample", type=float, default=1e-3, help="default: 0.001; 0 for none")
    fit.add_argument(
        "--document",
        choices=["line", "paragraph", "file"],
        help="what pairs never cross; default: a line of a file, a file of a folder",
    )
    fit.add_argument("--encoding", help="needed only beyond UTF-8, UTF-16 and Windows-1252")
    fit.add_argument("--prior-scale", type=float, help="default: chosen from the data")
    fit.add_argument("--steps", type=int, help="default: by the size of the data")
    fit.add_argument("--seed", type=int, default=0)
    fit.add_argument("--quiet", action="store_true", help="show no progress bar")
    fit.set_defaults(run=_fit)

    similar = commands.add_parser("similar", help="the nearest words, with intervals")
    similar.add_argument("fit", type=Path, help="a saved fit")
    similar.add_argument("words", nargs="+")
    similar.add_argument("--minus", nargs="+", default=[], help="words to subtract, for analogies")
    similar.add_argument("--topn", type=int, default=10, help="default: 10")
    similar.add_argument("--level", type=float, default=0.9, help="default: 0.9")
    similar.set_defaults(run=_similar)

    evaluate = commands.add_parser("evaluate", help="score a fit on benchmarks or held-out text")
    evaluate.add_argument("fit", type=Path, help="a saved fit")
    evaluate.add_argument("--pairs", nargs="+", type=Path, default=[], help="word, word, rating")
    evaluate.add_argument("--analogies", nargs="+", type=Path, default=[], help="four words a line")
    evaluate.add_argument("--text", type=Path, help="held-out text, for log P(c | w) per pair")
    evaluate.set_defaults(run=_evaluate)
    return parser


def _demo(args: argparse.Namespace) -> None:
    _check_writable(args.figure)
    from matplotlib.figure import Figure

    corpus = bw.Corpus(bw.datasets.state_of_the_union(), text="text")
    print("State of the Union addresses (American Presidency Project)", corpus, sep="\n")
    train, test = corpus.split(test=0.1)
    point = bw.fit(bw.SkipGram(dim=100), train, method="map")
    post = bw.fit(bw.SkipGram(dim=100), train, method="vi")
    for word in ("war", "jobs"):
        print(f"\nNearest to {word!r}, with 90% intervals")
        print(post.most_similar(word, topn=5).round(2).to_string(index=False))
    print("\nHeld-out addresses", bw.compare({"map": point, "vi": post}, test), sep="\n")

    figure = Figure(figsize=(11, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[1, 1.3])
    post.plot.neighbors("jobs", ax=left)
    words = "army navy troops cavalry taxes tariff deficit schools teachers college"
    post.plot.map(words.split(), ax=right)
    figure.savefig(args.figure, dpi=110)
    print(f"\nSaved {args.figure}")


def _fit(args: argparse.Namespace) -> None:
    _check_writable(args.output)
    if args.output.exists() and not args.overwrite:
        raise FileExistsError(f"{args.output} exists. Pass --overwrite to replace it.")
    if args.output.resolve() == args.source.resolve():
        raise ValueError("The output would replace the text itself")
    kind = bw.SkipGram if args.model == "skipgram" else bw.Boltzmann
    model = kind(args.dim, prior=bw.priors.Normal(args.prior_scale))
    corpus = bw.Corpus(
        args.source,
        min_count=args.min_count,
        window=args.window,
        subsample=args.subsample,
        document=args.document,
        encoding=args.encoding,
    )
    print(corpus, flush=True)
    fit = bw.fit(
        model, corpus, args.method, seed=args.seed, steps=args.steps, progress=not args.quiet
    )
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
            score, used, skipped = evaluate(path)
            print(f"{path.name}: {name} {score:.3f} ({used:,.0f} used, {skipped:,.0f} skipped)")
    if args.text:
        unit = fit.settings.get("document")
        test = bw.Corpus(args.text, min_count=1, document=unit if unit == "paragraph" else None)
        print(f"{args.text.name}: log P(c | w) {fit.score(test):.3f} per pair")


def _check_writable(path: Path) -> None:
    """Fail before the work, not after it."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a file")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise PermissionError(f"Cannot write {path}: its folder is missing or read-only")
