"""Layers, tokenizers and decoding that models share. Tensors hold real tokens only."""
