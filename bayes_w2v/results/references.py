"""The works that a fit's description may cite, by the way that it cites them."""

REFERENCES = {
    "Antoniak and Mimno 2018": "Antoniak, M. and Mimno, D. (2018). Evaluating the stability of "
    "embedding-based word similarities. Transactions of the ACL 6, 107-119.",
    "Bingham et al. 2019": "Bingham, E. et al. (2019). Pyro: Deep universal probabilistic "
    "programming. Journal of Machine Learning Research 20(28), 1-6.",
    "Bojanowski et al. 2017": "Bojanowski, P., Grave, E., Joulin, A. and Mikolov, T. (2017). "
    "Enriching word vectors with subword information. Transactions of the ACL 5, 135-146.",
    "Bouma 2009": "Bouma, G. (2009). Normalized (pointwise) mutual information in collocation "
    "extraction. Proceedings of GSCL.",
    "Hoffman and Gelman 2014": "Hoffman, M. D. and Gelman, A. (2014). The No-U-Turn sampler: "
    "Adaptively setting path lengths in Hamiltonian Monte Carlo. Journal of Machine Learning "
    "Research 15, 1593-1623.",
    "Hurtado Bodell et al. 2019": "Hurtado Bodell, M., Arvidsson, M. and Magnusson, M. (2019). "
    "Interpretable word embeddings via informative priors. Proceedings of EMNLP-IJCNLP.",
    "Levy and Goldberg 2014": "Levy, O. and Goldberg, Y. (2014). Dependency-based word "
    "embeddings. Proceedings of ACL.",
    "McCarthy 1969": "McCarthy, P. J. (1969). Pseudo-replication: Half samples. Review of the "
    "International Statistical Institute 37(3), 239-264.",
    "Mikolov et al. 2013": "Mikolov, T., Sutskever, I., Chen, K., Corrado, G. and Dean, J. "
    "(2013). Distributed representations of words and phrases and their compositionality. "
    "Advances in Neural Information Processing Systems 26.",
    "Rudolph and Blei 2018": "Rudolph, M. and Blei, D. (2018). Dynamic embeddings for language "
    "evolution. Proceedings of the World Wide Web Conference.",
    "Rudolph et al. 2016": "Rudolph, M., Ruiz, F., Mandt, S. and Blei, D. (2016). Exponential "
    "family embeddings. Advances in Neural Information Processing Systems 29.",
    "Rudolph et al. 2017": "Rudolph, M., Ruiz, F., Athey, S. and Blei, D. (2017). Structured "
    "embedding models for grouped data. Advances in Neural Information Processing Systems 30.",
}


def references_in(text: str) -> list[str]:
    return [reference for citation, reference in REFERENCES.items() if citation in text]
