"""Splits text into words, and picks a long text's keywords: the few that say most about it."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from zlib import crc32

import numpy as np

from ...core.arrays import Ints, Tensors, largest, with_room
from ...core.catalogue import Item

_TITLE_WORDS, MOST_KEYWORDS = 16, 8
_LEAST_SHARE = 0.25  # Of the best word's score. Worse words do not fill the places that are left.
_BOILERPLATE_TEXTS = 3  # A sentence that stands in this many texts is boilerplate.
_LEAST_COMMON = 10  # A word is common if it stands in this many texts, and in over half of all.
_BUCKETS, _MOST_COUNTED, _TEXTS_AT_ONCE = 1 << 20, 16_384, 2048

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Japanese and Chinese, whose words run together.
_MARKS = "\u0300-\u036f\u0900-\u0e7f"  # Accents and Indic vowel signs, which \w leaves out.
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|((?:[^\W{_UNSPACED}]|[{_MARKS}]){{2,}})")
_SENTENCE_END = re.compile(r"[.!?;]\s|[\n\u3002]|</?[a-zA-Z][^<>]*>")  # Or an HTML tag.

_Sentences = dict[str, list[str]]  # Each one's distinct words, by a key that differs from any word.


def title_words(title: str) -> list[str]:
    """A short title's words, named so as to differ from tags. `Keywords` reads a long one."""
    words = _words(title)
    return [f"\0{word}" for word in words] if len(words) <= _TITLE_WORDS else []


class Keywords:
    """Picks from descriptions and long titles.

    Word frequencies drift, so an item keeps its keywords until its text changes.
    """

    def __init__(self, number_of: Callable[[str], int]) -> None:
        self._number_of = number_of
        self.load_state({})

    def attributes(self, items: Sequence[Item]) -> tuple[Ints, Ints]:
        """Each keyword's item and attribute."""
        long = [item for item in items if item.description or _is_long(item.title)]
        numbers = np.array([item.number for item in long], np.int64)
        size = int(numbers.max(initial=-1)) + 1
        self._checksums = with_room(self._checksums, size, -1)
        self._picks = with_room(self._picks, size, -1)
        checksums = np.array([crc32(_text(i).encode(errors="replace")) for i in long], np.int64)
        changed = np.flatnonzero(checksums != self._checksums[numbers])
        # Interleaved, so that each block is a fair sample of a catalogue sorted by category.
        for first in range(blocks := -(-len(changed) // _TEXTS_AT_ONCE)):
            self._pick([long[place] for place in changed[first::blocks]])
        self._checksums[numbers] = checksums
        picks = self._picks[numbers]
        return numbers.repeat((picks >= 0).sum(axis=1)), picks[picks >= 0].astype(np.int64)

    def state(self) -> Tensors:
        parts = {"counts": self._counts, "checksums": self._checksums, "picks": self._picks}
        parts["texts"] = np.array(self._texts)
        return {f"keywords.{n}": part.copy() for n, part in parts.items()} if self._texts else {}

    def load_state(self, state: Tensors) -> None:
        def saved(name: str, shape: tuple[int, ...], dtype: type) -> np.ndarray:
            key = f"keywords.{name}"
            return state[key].copy() if key in state else np.zeros(shape, dtype)

        self._texts = int(saved("texts", (), int))
        # In how many of those texts each word and each sentence stands, by its hash.
        self._counts = saved("counts", (_BUCKETS,), np.int32)
        self._checksums = saved("checksums", (0,), np.int64)
        self._picks = saved("picks", (0, _TITLE_WORDS + MOST_KEYWORDS), np.int32)

    def _pick(self, items: Sequence[Item]) -> None:
        if self._texts > _MOST_COUNTED:  # Old counts fade, or rare words would fill the buckets.
            self._texts, self._counts = self._texts // 2, self._counts // 2
        texts = [_sentences(_text(item)) for item in items]
        for item, sentences in zip(items, texts, strict=True):
            self._count(sentences, is_edit=self._checksums[item.number] >= 0)
        for item, sentences in zip(items, texts, strict=True):
            title = _words(item.title)
            first = title[:_TITLE_WORDS]
            kept = self._uncommon(first) if len(title) > _TITLE_WORDS else []
            picks = [self._number_of(f"\0{word}") for word in kept + self._best(sentences, first)]
            self._picks[item.number] = -1
            self._picks[item.number, : len(picks)] = picks

    def _count(self, sentences: _Sentences, is_edit: bool) -> None:
        if is_edit:  # Count only what is new, or an item's own text would become boilerplate.
            seen = self._counts[_buckets(sentences)]
            sentences = {k: sentences[k] for k, n in zip(sentences, seen, strict=True) if not n}
        self._counts[_buckets({*sentences, *chain(*sentences.values())})] += 1
        self._texts += not is_edit

    def _uncommon(self, words: list[str]) -> list[str]:
        is_common = self._counts[_buckets(words)] >= max(self._texts // 2 + 1, _LEAST_COMMON)
        return [word for word, common in zip(words, is_common, strict=True) if not common]

    def _best(self, sentences: _Sentences, but: Iterable[str]) -> list[str]:
        """TF-IDF, times the log of the document frequency: only a shared word relates items."""
        mentions: dict[str, float] = {}
        repeats = self._counts[_buckets(sentences)].tolist()
        for words, count in zip(sentences.values(), repeats, strict=True):
            # Boilerplate's words share one mention, so a short "Genre: horror" still counts.
            weight = 1 if count < _BOILERPLATE_TEXTS else 1 / len(words)
            for word in words:
                mentions[word] = mentions.get(word, 0) + weight
        for word in but:
            mentions.pop(word, None)
        words, texts = list(mentions), self._counts[_buckets(mentions)].clip(min=1)
        scores = np.sqrt([*mentions.values()]) * np.log(self._texts / texts) * np.log(texts + 0.5)
        least = _LEAST_SHARE * scores.max(initial=0)
        return [words[place] for place in largest(scores, MOST_KEYWORDS) if scores[place] > least]


def _words(text: str) -> list[str]:
    """The distinct words, or pairs of characters, in order."""
    return list(dict.fromkeys(map("".join, _WORD.findall(text.casefold()))))


def _is_long(title: str) -> bool:
    return len(title) > _TITLE_WORDS and len(_words(title)) > _TITLE_WORDS


def _text(item: Item) -> str:
    return f"{item.title}\n{item.description}"


def _sentences(text: str) -> _Sentences:
    sentences = map(_words, _SENTENCE_END.split(text))
    return {f"{' '.join(words)}.": words for words in sentences if words}


def _buckets(keys: Iterable[str]) -> Ints:
    return np.fromiter(map(crc32, map(str.encode, keys)), np.int64) % _BUCKETS
