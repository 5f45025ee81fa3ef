"""Comparing each step of a recorded forward pass with what a GPT does at that step.

The pass is of a single sequence. Shapes are written with T for its length, D for the model's
width, H for the number of heads and d for the width of a head.
"""
