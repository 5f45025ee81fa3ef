"""Deciding whether an answer is right. Start reading at `verdict.py`.

An answer is run on its exercise's cases and compared with the reference, and then held to the
rules that apply to every answer. Why a wrong answer is wrong is for `gptcheck.diagnosis`.
"""
