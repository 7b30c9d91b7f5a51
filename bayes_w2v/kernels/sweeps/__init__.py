"""The count matrix, and the passes over its cells that give a likelihood and its gradients."""
