"""Small random models, and their true values in exact fractions by trying every policy. Nothing here uses mdpkit."""

import itertools
import random
from fractions import Fraction
from math import inf

END = "end"  # where an outcome that terminates goes


class Undefined(Exception):
    """The expected total has no limit."""


class Model:
    """`table[state][action]` lists (probability, next state, reward, terminated, duration)."""

    def __init__(self, seed, rewards, durations=(1,), may_end=True):
        draw = random.Random(seed)
        self.n = n = draw.randint(1, 5)
        self.terminal = {s: draw.choice(rewards) for s in range(1, n) if may_end and draw.random() < 0.25}
        self.table = {s: {} for s in range(n)}
        for state in set(range(n)) - set(self.terminal):
            for action in draw.sample(range(3), draw.randint(1, 3)):
                weights = [draw.choice([1, 1, 2, 3, 7, 40]) for _ in range(draw.choice([1, 1, 2, 3]))]
                reward, duration = draw.choice(rewards), draw.choice(durations)
                self.table[state][action] = [
                    (weight / sum(weights), draw.randrange(n), reward, may_end and draw.random() < 0.12, duration)
                    for weight in weights
                ]

    def policies(self):
        live = [state for state in self.table if self.table[state]]
        for actions in itertools.product(*(self.table[state] for state in live)):
            yield {state: {action: 1} for state, action in zip(live, actions, strict=True)}

    def chain(self, policy, discount=1):
        """Discounted moves, mean rewards and mean durations, with each row scaled to sum to exactly 1."""
        moves, reward, time = {}, {}, {}
        for state, mixture in policy.items():
            moves[state], reward[state], time[state] = {}, 0, 0
            for action, share in mixture.items():
                outcomes = self.table[state][action]
                total = sum(Fraction(outcome[0]) for outcome in outcomes)
                for probability, after, paid, ends, duration in outcomes:
                    chance, after = share * Fraction(probability) / total, END if ends else after
                    moves[state][after] = moves[state].get(after, 0) + chance * Fraction(discount) ** duration
                    reward[state] += chance * Fraction(paid)
                    time[state] += chance * duration
        return moves, reward, time

    def ends(self):
        return {END: Fraction(0)} | {state: Fraction(value) for state, value in self.terminal.items()}

    def total(self, policy, discount):
        moves, reward, _ = self.chain(policy, discount)
        known = self.ends()
        if discount == 1:
            for loop in recurrent_classes(moves):
                gain = sum(share * reward[state] for state, share in stationary(moves, loop).items())
                if gain == 0 and any(reward[state] for state in loop):
                    raise Undefined
                known |= dict.fromkeys(loop, inf if gain > 0 else -inf if gain < 0 else Fraction(0))
        return absorbed(moves, reward, known)

    def average(self, policy):
        moves, reward, time = self.chain(policy)
        known = dict.fromkeys(self.ends(), Fraction(0))
        for loop in recurrent_classes(moves):
            shares = stationary(moves, loop).items()
            spent = sum(share * time[state] for state, share in shares)
            if spent == 0:
                raise Undefined
            known |= dict.fromkeys(loop, sum(share * reward[state] for state, share in shares) / spent)
        return absorbed(moves, dict.fromkeys(moves, 0), known)

    def to_goal(self, policy, goal, avoid, paid):
        """The chance of reaching `goal` or, if `paid`, the total on the way, which is inf if it may be missed."""
        moves, reward, _ = self.chain({s: mixture for s, mixture in policy.items() if s not in (goal, avoid)})
        missed = [*self.ends(), avoid, *itertools.chain(*recurrent_classes(moves))]
        known = dict.fromkeys(missed, inf if paid else Fraction(0))
        known[goal] = Fraction(self.terminal.get(goal, 0) if paid else 1)
        return absorbed(moves, reward if paid else dict.fromkeys(moves, 0), known)

    def steps(self, options, discount):
        """The best values over a finite horizon, where `options[t]` lists the policies that step t may follow."""
        values = self.ends() | {state: 0 for state in self.table if self.table[state]}
        for policies in options[::-1]:
            chains = [self.chain(policy, discount) for policy in policies]
            values |= {
                state: max(r[state] + sum(p * values[t] for t, p in moves[state].items()) for moves, r, _ in chains)
                for state in chains[0][0]
            }
        return values


def reachable(moves, state):
    seen, waiting = {state}, [state]
    while waiting:
        new = set(moves.get(waiting.pop(), ())) - seen
        seen |= new
        waiting += new
    return frozenset(seen)


def recurrent_classes(moves):
    return {
        reachable(moves, state) for state in moves if all(state in reachable(moves, t) for t in reachable(moves, state))
    }


def stationary(moves, loop):
    rest = list(loop)[1:]
    rows = [[moves[s].get(t, 0) - (s == t) for s in loop] + [0] for t in rest] + [[1] * (len(loop) + 1)]
    return dict(zip(loop, gauss(rows), strict=True))


def absorbed(moves, reward, known):
    """Solve v = reward + moves v, given the values of some states."""
    values = dict(known)
    for state in set(moves) - set(known):
        endless = {known[t] for t in reachable(moves, state) if known.get(t) in (inf, -inf)}
        if len(endless) == 2:
            raise Undefined
        values |= dict.fromkeys([state], *endless) if endless else {}
    free = [state for state in moves if state not in values]
    rows = [
        [(s == t) - moves[s].get(t, 0) for t in free]
        + [reward[s] + sum(p * values[t] for t, p in moves[s].items() if t in values)]
        for s in free
    ]
    return values | dict(zip(free, gauss(rows), strict=True))


def gauss(rows):
    rows = [list(map(Fraction, row)) for row in rows]
    for i in range(len(rows)):
        pivot = next(j for j in range(i, len(rows)) if rows[j][i])
        rows[i], rows[pivot] = rows[pivot], rows[i]
        rows[i] = [entry / rows[i][i] for entry in rows[i]]
        for j, row in enumerate(rows):
            if j != i and row[i]:
                rows[j] = [a - row[i] * b for a, b in zip(row, rows[i], strict=True)]
    return [row[-1] for row in rows]
