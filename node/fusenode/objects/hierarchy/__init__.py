"""The paper's hierarchical Markov network of features."""
