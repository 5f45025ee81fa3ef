"""Whether an answer is right: its cases, and the rules that hold for every answer."""
