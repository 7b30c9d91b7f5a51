"""A fit's vectors, for other tools."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
lazy from gensim.models import KeyedVectors

from bayes_w2v.common.display import for_spreadsheets
from bayes_w2v.common.files.atomic import replacing
from bayes_w2v.posterior.belief import Belief
lazy from bayes_w2v.reading.files.lines import opened
lazy from bayes_w2v.reading.vector_files import is_binary

_ESCAPES = str.maketrans({"\t": r"\t", "\n": r"\n", "\r": r"\r"})


def to_gensim(fit: Belief) -> Any:
    try:
        vectors = KeyedVectors(fit.dim)
    except ImportError as error:
        raise ImportError(
            "to_gensim needs gensim, and gensim 4.4 has no build past Python 3.13. Go through a "
            "file: call fit.save_word2vec('vectors.bin') here, and "
            "KeyedVectors.load_word2vec_format('vectors.bin', binary=True) where gensim runs."
        ) from error
    vectors.add_vectors(fit.words, fit.vectors.copy())
    vectors.expandos["count"] = np.rint(fit.word_counts).astype(np.int64)
    return vectors


def write_vectors(
    path: str | PathLike[str], words: list[str], vectors: np.ndarray, binary: bool | None
) -> None:
    for word in words:
        if not word or re.search("[ \n\r]", word):
            raise ValueError(
                f"The word2vec format ends a word at a space or a line break, so it cannot hold "
                f"{word!r}. Join such words with underscores, or use save."
            )
    binary, numbers = is_binary(Path(path), binary), " %.9g" * vectors.shape[1]
    with replacing(path) as draft, opened(draft, "wb") as file:
        file.write(f"{len(words)} {vectors.shape[1]}\n".encode())
        for word, vector in zip(words, vectors.astype("<f4"), strict=True):
            row = b" " + vector.tobytes() if binary else (numbers % tuple(vector.tolist())).encode()
            file.write(word.encode() + row + b"\n")


def write_projector(fit: Belief, folder: str | PathLike[str]) -> None:
    folder = Path(folder).expanduser()
    folder.mkdir(exist_ok=True)
    # The Projector knows no quoting, so a tab or a line break in a word is spelled out.
    rows = (
        f"{for_spreadsheets(word.translate(_ESCAPES))}\t{count:.12g}\n"
        for word, count in zip(fit.words, fit.word_counts, strict=True)
    )
    with replacing(folder / "vectors.tsv") as vectors, replacing(folder / "metadata.tsv") as labels:
        np.savetxt(vectors, fit.vectors, "%.9g", "\t")
        labels.write_bytes("".join(["word\tcount\n", *rows]).encode())
