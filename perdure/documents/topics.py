"""What a goal is about, and whether two goals are about the same thing."""

import re
from collections.abc import Iterable, Sized
from dataclasses import dataclass
from typing import Self

from perdure.documents.terms import terms, words

# Words that say what is asked rather than what about. Two goals that share only these share a
# template. Other languages work without them, at the cost of missing some rewordings.
_ASKING = """
    what which who when where why how is are was were do does did the a an of in on to for and or
    about with me it its there tell explain describe summarize summarise research write give
    report overview summary introduction history origin cause caused reason effect impact
    consequence benefit risk advantage disadvantage pro con main major key latest recent current
    development future work happen happened led please detailed brief
    was welche wer wann wo warum wie ist sind war waren der die das des dem den ein eine einer von
    im zu zur zum für auf und oder über hat hatte erkläre beschreibe überblick bericht geschichte
    ursachen gründe folgen auswirkungen vorteile nachteile risiken wichtigsten
    funktioniert funktionieren
    quel quelle quels quelles pourquoi comment est sont le la les de du un une et sur l d histoire
    effets conséquences avantages inconvénients principales principaux fonctionne
    qué cuál cuáles cómo por es son el los las del en y sobre historia causas efectos consecuencias
    ventajas desventajas funciona
    что какой какая какие каков какова каковы кто когда где почему как такое
    это был была были и в на о
    об для расскажи объясни обзор история причины последствия влияние преимущества недостатки
    риски основные главные работает работают его ее их
"""
# Without spaces between words, these must go before the text is cut into terms.
_ASKING_UNSPACED = re.compile(
    "为什么|是什么|什么|有哪些|哪些|如何|怎么样|怎么|怎样|请问|请|详细|介绍|一下|解释|概述"
    "|关于|历史|起源|原因|影响|后果|优缺点|优点|缺点|好处|风险|主要|最新|现状|发展|工作原理|原理"
    "|的|是|吗|了|对|について|教えて|ください|とは|ですか|なぜ|歴史|影響|の|は|を|何"
)
_ASKING_WORDS = frozenset(word + plural for word in words(_ASKING) for plural in ("", "s"))
_OPENING = 2_000  # Characters. A long goal names its topic before its details.
_MOST_TERMS = 40

Topic = dict[str, str]
"""Each term, with the word that it stands for."""


@dataclass(frozen=True)
class Profile:
    """What recall knows of a run's words."""

    wording: list[str]
    topic: Topic
    questions: list[Topic]

    @classmethod
    def of(cls, goal: str, questions: Iterable[str] = ()) -> Self:
        wording = list(dict.fromkeys(terms(goal[:_OPENING])))[:_MOST_TERMS]
        return cls(wording, _topic(goal), [_topic(question) for question in questions])


def relatedness(new: Profile, earlier: Profile, similarity: float | None) -> float:
    """How related an earlier run is, or 0 if it is not.

    `similarity` is the cosine of the two goals' embeddings, if one model made both.
    """
    in_topic = _share(_shared(new.topic, earlier.topic), new.topic, earlier.topic)
    in_wording = _share(len({*new.wording} & {*earlier.wording}), new.wording, earlier.wording)
    # Shared words alone bring two embeddings closer, so the more there are, the more it takes.
    least = 0.42 + 0.4 * max(in_topic, in_wording)
    if len(new.wording) == len(earlier.wording) == 1:
        least = 0.8  # A lone word lies close to every other of its kind, as Japan does to China.
    by_meaning = similarity is not None and similarity >= least
    if by_meaning or any(_same_subject(new.topic, t) for t in (earlier.topic, *earlier.questions)):
        return 1 + in_topic + (in_topic if similarity is None else max(similarity, 0))
    return 0


def _topic(goal: str) -> Topic:
    """The terms that name a goal's subject."""
    opening = goal[:_OPENING]
    named = [w for w in words(_ASKING_UNSPACED.sub(" ", opening)) if w not in _ASKING_WORDS]
    found = [
        (term, word if len(parts) == 1 else term)
        for word in named or words(opening)
        for parts in [terms(word)]
        for term in parts
    ]
    return dict(found[:_MOST_TERMS])


def _same_subject(one: Topic, other: Topic) -> bool:
    """One topic narrows the other. If each has a term of its own, a slot was filled anew."""
    fewer, more = sorted((len(one), len(other)))
    return _shared(one, other) >= max(1, 0.85 * fewer, 0.45 * more)


def _share(shared: int, one: Sized, other: Sized) -> float:
    return 2 * shared / (len(one) + len(other) or 1)


def _shared(one: Topic, other: Topic) -> int:
    return sum(_same_word(one[term], other[term]) for term in one.keys() & other.keys())


def _same_word(one: str, other: str) -> bool:
    """They differ only in their endings. A term alone takes Austria for Australia."""
    stem = max(0, len(one) - 3, len(other) - 3)
    return one[:stem] == other[:stem]
