"""What a goal is about, and whether two goals are about the same thing."""

import re
from collections.abc import Sequence

from perdure.evidence.terms import terms

# Words that say what is asked rather than what about. Two goals that share only these share a
# template. Other languages work without them, at the cost of missing some rewordings.
_ASKING = """
    what which who when where why how is are was were do does did the a an of in on to for and or
    about with me it its there tell explain describe summarize summarise research write give
    report overview summary introduction history origin cause reason effect impact consequence
    benefit risk advantage disadvantage pro con main major key latest recent current state future
    work happen lead led please detailed brief
    was welche wer wann wo warum wie ist sind war waren der die das des dem den ein eine einer von
    im zu zur zum für auf und oder über hat hatte erkläre beschreibe überblick bericht geschichte
    ursachen gründe folgen auswirkungen vorteile nachteile risiken wichtigsten funktioniert
    quel quelle quels quelles pourquoi comment est sont le la les de du un une et sur l d histoire
    effets conséquences avantages inconvénients principales principaux fonctionne
    qué cuál cuáles cómo por es son el los las del en y sobre historia causas efectos consecuencias
    ventajas desventajas funciona
    что какой какая какие какова каковы кто когда где почему как такое это был была были и в на о
    об для расскажи объясни обзор история причины последствия влияние преимущества недостатки
    риски основные главные работает
"""
# Without spaces between words, these must go before the text is cut into terms.
_ASKING_UNSPACED = re.compile(
    "为什么|是什么|什么|有哪些|哪些|如何|怎么样|怎么|怎样|请问|请|详细|介绍|一下|解释|概述|关于|历史|起源|原因"
    "|影响|后果|优缺点|优点|缺点|好处|风险|主要|最新|现状|发展|工作原理|原理|的|是|吗|了|对"
    "|について|教えて|ください|とは|ですか|なぜ|歴史|影響|の|は|を|何"
)
_ASKING_TERMS = frozenset(terms(_ASKING))
_OPENING = 2_000  # Characters. A long goal names its topic before its details.
_MOST_TERMS = 40


def topic(goal: str) -> list[str]:
    """The distinct terms that name a goal's subject."""
    opening = goal[:_OPENING]
    named = [t for t in terms(_ASKING_UNSPACED.sub(" ", opening)) if t not in _ASKING_TERMS]
    return list(dict.fromkeys(named or terms(opening)))[:_MOST_TERMS]


def relatedness(
    wanted: Sequence[str], earlier: Sequence[Sequence[str]], similarity: float | None
) -> float:
    """How related an earlier run is, or 0 if it is not.

    `earlier` holds the topics of its goal and sub-questions. `similarity` is the cosine of the
    two goals' embeddings, if one model made both.
    """
    terms, (goal, *questions) = set(wanted), map(set, earlier)
    shared = _overlap(terms, goal)
    # Shared words alone bring two embeddings closer, so the more there are, the more it takes.
    by_meaning = similarity is not None and similarity >= 0.45 + 0.35 * shared
    if by_meaning or any(_same_subject(terms, other) for other in (goal, *questions)):
        return 1 + shared + (shared if similarity is None else max(similarity, 0))
    return 0


def _same_subject(one: set[str], other: set[str]) -> bool:
    """One topic narrows the other. If each has a term of its own, a slot was filled anew."""
    return _overlap(one, other) >= 0.6 and len(one & other) >= 0.85 * min(len(one), len(other))


def _overlap(one: set[str], other: set[str]) -> float:
    return 2 * len(one & other) / (len(one) + len(other) or 1)
