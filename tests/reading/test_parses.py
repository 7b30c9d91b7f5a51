import pytest

import bayes_w2v as bw

ROWS = [
    "1 Cats cat NOUN _ _ 2 nsubj _ _",
    "2 nap _ VERB _ _ 0 root _ _",
    "3 in in ADP _ _ 4 case:loc _ _",
    "4 boxes box NOUN _ _ 2 obl _ _",
]


def save(path, rows, comment=""):
    path.write_text(comment + "".join("\t".join(row.split()) + "\n" for row in rows) + "\n")
    return path


def contexts(path, **options):
    return sorted(bw.Corpus.from_conllu(path, min_count=1, **options).contexts)


def test_a_missing_lemma_is_the_form_and_any_case_is_a_preposition(tmp_path):
    found = contexts(save(tmp_path / "a.conllu", ROWS), field="lemma")
    assert found == ["box/obl:in", "cat/nsubj", "nap/nsubj-1", "nap/obl:in-1"]
    with pytest.raises(ValueError, match="no lemmas"):
        contexts(save(tmp_path / "a.conllu", ROWS[1:2]), field="lemma")


def test_global_columns_name_the_columns(tmp_path):
    rows = [" ".join(row.split()[k] for k in (0, 7, 6, 1)) for row in ROWS]
    plus = save(tmp_path / "a.conllup", rows, "# global.columns = ID DEPREL HEAD FORM\n")
    assert contexts(plus) == contexts(save(tmp_path / "a.conllu", ROWS))


def test_an_empty_line_inside_a_sentence_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"line 1: .*empty line"):
        contexts(save(tmp_path / "a.conllu", [ROWS[0], "", *ROWS[1:]]))


def test_multiword_tokens_and_empty_nodes_are_no_words_and_other_ids_are_refused(tmp_path):
    extra = ["3-4 inboxes _ _ _ _ _ _ _ _", "2.1 nap nap VERB _ _ _ _ 2:conj _"]
    plain = contexts(save(tmp_path / "a.conllu", ROWS))
    assert contexts(save(tmp_path / "a.conllu", [*ROWS[:2], *extra, *ROWS[2:]])) == plain
    with pytest.raises(ValueError, match=r"line 3: .*'x' is no id"):
        contexts(save(tmp_path / "a.conllu", [ROWS[1], "", "x" + ROWS[1][1:]]))


def test_each_file_starts_a_cluster(tmp_path):
    save(tmp_path / "a.conllu", ROWS, "# newdoc\n")
    save(tmp_path / "b.conllu", ROWS[:2])
    assert bw.Corpus.from_conllu(tmp_path, min_count=1).text.n_units == 2
