"""What to ask the inpainter for, and which answers the gate counts as the same thing."""

import re
from collections.abc import Sequence

import numpy as np

from camoflow.components.support.hashing import pick

COD10K_CLASSES = (
    "Ant", "Bat", "BatFish", "Bee", "Beetle", "Bird", "Bittern", "Bug", "Butterfly", "Cat", "Caterpillar",
    "Centipede", "Chameleon", "Cheetah", "Cicada", "ClownFish", "Crab", "Crocodile", "CrocodileFish", "Deer", "Dog",
    "Dragonfly", "Duck", "Fish", "Flounder", "Frog", "FrogFish", "Frogmouth", "Gecko", "GhostPipefish", "Giraffe",
    "Grasshopper", "Grouse", "Heron", "Human", "Kangaroo", "Katydid", "LeafySeaDragon", "Leopard", "Lion", "Lizard",
    "Mantis", "Mockingbird", "Monkey", "Moth", "Octopus", "Owl", "Owlfly", "Pagurian", "Pipefish", "Rabbit",
    "Reccoon", "Sciuridae", "ScorpionFish", "SeaHorse", "Sheep", "Shrimp", "Slug", "Snake", "Spider", "StarFish",
    "StickInsect", "Stingaree", "Tiger", "Toad", "Turtle", "Wolf", "Worm",
)  # fmt: skip
# Names that a text encoder would not know as COD10K spells them.
_PLAIN_NAMES = {
    "human": "person",
    "pagurian": "hermit crab",
    "reccoon": "raccoon",
    "sciuridae": "squirrel",
    "sea horse": "seahorse",
    "stingaree": "stingray",
}
_BIRDS = {"bird", "bittern", "duck", "frogmouth", "grouse", "heron", "mockingbird", "owl"}
_NOT_FISH = {"starfish", "jellyfish", "cuttlefish", "crayfish", "silverfish"}
_BETWEEN_CAMEL_CASE_WORDS = re.compile(r"(?<=[a-z])(?=[A-Z])")


def plain_name(category: str) -> str:
    """A class name in everyday words: "StickInsect" becomes "stick insect", and "ClownFish" becomes "clownfish"."""
    words = _BETWEEN_CAMEL_CASE_WORDS.sub(" ", category).lower()
    words = words.replace(" fish", "fish")
    return _PLAIN_NAMES.get(words, words)


def cod10k_subjects() -> list[str]:
    """The plain names of COD10K's classes."""
    return [plain_name(category) for category in COD10K_CLASSES]


def choose_subject(category: str | None, prompts: Sequence[str], rng: np.random.Generator) -> str:
    """The class in the file's name (`category`), else one of the user's `prompts`, else one of COD10K's classes."""
    if category and category.lower() != "other":
        return plain_name(category)
    return pick(prompts or cod10k_subjects(), rng)


def prompt_for(subject: str) -> str:
    """The subject with an article, unless it has one: "owl" becomes "an owl"."""
    if re.match(r"(an?|the) ", subject, re.IGNORECASE):
        return subject
    article = "an" if subject[0].lower() in "aeiou" else "a"
    return f"{article} {subject}"


def family(subject: str) -> str:
    """What the gate counts a subject as: "fish", "bird", or else the subject itself.

    CLIP cannot tell one fish or bird from another at this size, and need not.
    """
    is_named_as_fish = subject.endswith("fish") and subject not in _NOT_FISH
    if is_named_as_fish or subject == "flounder":
        return "fish"
    if subject in _BIRDS:
        return "bird"
    return subject
