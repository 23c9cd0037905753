"""How often a guessed pronunciation is right, for dictionary words that were held out."""

import argparse
import random
import time
from collections import defaultdict
from pathlib import Path

from measure import print_row
from pocketsphinx import get_model_path

from fusenode.recognizers.speech.evaluation import word_errors
from fusenode.speech.grammar.guessing import LETTERS, PronunciationGuesser
from fusenode.speech.grammar.pronouncing import dictionary_entries


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", type=int, default=1000)
    text = Path(get_model_path("en-us/cmudict-en-us.dict")).read_text()
    dictionary = defaultdict(list)
    for word, phones in dictionary_entries(text):
        if not word.strip(LETTERS):
            dictionary[word].append(phones.split())
    chosen = random.Random(0).sample(sorted(dictionary), parser.parse_args().words)
    held_out = {word: dictionary.pop(word) for word in chosen}
    start_s = time.process_time()
    guesser = PronunciationGuesser((word, way) for word, ways in dictionary.items() for way in ways)
    print_row("CPU seconds to learn", time.process_time() - start_s)
    first = among = errors = phones = 0
    for word, ways in held_out.items():
        guesses = guesser.guess(word)
        first += guesses[0] in ways
        among += any(guess in ways for guess in guesses)
        errors += min(word_errors(way, guesses[0]) for way in ways)
        phones += len(ways[0])
    print_row("first guess right, %", 100 * first / len(chosen))
    print_row("one of the guesses right, %", 100 * among / len(chosen))
    print_row("phone errors of the first guess, %", 100 * errors / phones)


if __name__ == "__main__":
    main()
