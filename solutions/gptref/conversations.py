"""Questions and replies for chapters 18 and 19, which need no download. All are model-written."""

import random

Chat = list[dict[str, str]]

# For each task: ways to ask it, and its facts.
TASKS = {
    "capital": (
        ("What is the capital of {}?", "Name the capital of {}."),
        "France Paris, Japan Tokyo, Italy Rome, Spain Madrid, Germany Berlin, Russia Moscow, "
        "Egypt Cairo, China Beijing, Greece Athens, Ireland Dublin, Austria Vienna, Cuba Havana, "
        "Norway Oslo, Sweden Stockholm, Poland Warsaw, Portugal Lisbon, Kenya Nairobi, Peru Lima, "
        "Thailand Bangkok, Denmark Copenhagen, Finland Helsinki, Hungary Budapest, Iraq Baghdad, "
        "Iran Tehran",
    ),
    "opposite": (
        ("What is the opposite of {}?", "Give the opposite of {}."),
        "hot cold, big small, up down, fast slow, rich poor, day night, wet dry, high low, "
        "good bad, early late, strong weak, full empty, long short, thick thin, north south, "
        "left right, true false, black white, win lose, inside outside, east west, wide narrow, "
        "happy sad, before after",
    ),
    "plural": (
        ("What is the plural of {}?", "Give the plural of {}."),
        "cat cats, child children, mouse mice, box boxes, city cities, man men, foot feet, "
        "book books, leaf leaves, tooth teeth, bus buses, knife knives, baby babies, dog dogs, "
        "woman women, wolf wolves, car cars, dish dishes, story stories, tree trees, wife wives, "
        "church churches, house houses, party parties",
    ),
}
KIND = ("Happy to help.", "Glad you asked.", "Thanks for asking.", "Ask me more.")
RUDE = ("Look it up.", "Stop asking me.", "That was dull.", "Now go away.")
HELD_OUT_EVERY = 3


def chat(question: str, reply: str) -> Chat:
    """Return a conversation of one question and its reply, as a list of two messages.

    A message is a dictionary with a "role", which is "user" or "assistant", and a "content".
    """
    return [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]


def _facts(held_out: bool) -> list[tuple[str, str]]:
    """Questions with their one-word answers. The tasks take turns."""
    by_task = []
    for wordings, facts in TASKS.values():
        questions = []
        for i, fact in enumerate(facts.split(", ")):
            subject, answer = fact.split()
            is_held_out = (i + 1) % HELD_OUT_EVERY == 0
            if is_held_out == held_out:
                questions.append((wordings[i % len(wordings)].format(subject), answer))
        by_task.append(questions)
    return [question for turn in zip(*by_task, strict=True) for question in turn]


def instruction_chats() -> tuple[list[Chat], list[Chat]]:
    """Return 48 short conversations to train on, and 24 to hold out. The two share no fact."""
    training, held_out = (
        [chat(question, f"It is {answer}.") for question, answer in _facts(held_out)]
        for held_out in (False, True)
    )
    return training, held_out


def preference_pairs() -> tuple[list[tuple[Chat, Chat]], list[tuple[Chat, Chat]]]:
    """Return the conversations of `instruction_chats` as pairs: those to train on, and the rest.

    A pair is (chosen, rejected). Both replies are right, but the rejected one is rude.
    """
    chance = random.Random(0)

    def pairs(chats: list[Chat]) -> list[tuple[Chat, Chat]]:
        kind, rude = (
            chance.sample(each * (len(chats) // len(each)), len(chats)) for each in (KIND, RUDE)
        )
        return [
            (
                chat(q["content"], f"{a['content']} {yes}"),
                chat(q["content"], f"{a['content']} {no}"),
            )
            for (q, a), yes, no in zip(chats, kind, rude, strict=True)
        ]

    training, held_out = instruction_chats()
    return pairs(training), pairs(held_out)
