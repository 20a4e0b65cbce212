"""Which models are kin. A judge tends to favour what its own family wrote."""

import re

# Makers whose models go by several names, or by one that is not their first word.
_FAMILIES = {
    "claude": r"claude|sonnet|opus|haiku",
    "gemini": r"gemini|gemma",
    "llama": r"llama",
    "mistral": r"m(?:i[sx]|ini|agi)s?tral|codestral",
    "qwen": r"qwen|qwq",
    "gpt": r"gpt|(?<![a-z\d])o\d(?!\d)",
}


def family_of(model: str) -> str:
    """Guess from the name, leaving out a host or an organisation before a slash."""
    name = model.lower().rpartition("/")[2]
    known = (family for family, pattern in _FAMILIES.items() if re.search(pattern, name))
    return next(known, "") or next(iter(re.findall("[a-z]+", name)), name)


def kinship_warning(judge_model: str, agent_model: str) -> str | None:
    if not agent_model or family_of(judge_model) != family_of(agent_model):
        return None
    return (
        f"The judge {judge_model} and the agent {agent_model} seem to be of one model family, "
        "so its scores may be too kind. Use a judge of another family."
    )
