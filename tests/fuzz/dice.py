"""A random source with the two draws that generators mostly need."""

import random


class Dice(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def weighted(self, weights):
        """A key of `weights`. A weight of False rules its key out."""
        return self.choices(list(weights), list(weights.values()))[0]
