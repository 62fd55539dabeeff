// A seeded random number generator, so that a failing test can be repeated.

import { createHash } from "node:crypto";

export class Rng {
  private counter = 0;

  constructor(private readonly seed: string) {}

  /** Returns a number from 0 up to, but not including, 1. */
  private next(): number {
    return createHash("sha256").update(`${this.seed}/${this.counter++}`).digest().readUInt32BE() / 2 ** 32;
  }

  chance(probability: number): boolean {
    return this.next() < probability;
  }

  between(min: number, max: number): number {
    return min + Math.floor(this.next() * (max - min + 1));
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)];
  }

  /** Keeps each choice with the given probability. */
  some<T>(probability: number, choices: readonly T[]): T[] {
    return choices.filter(() => this.chance(probability));
  }

  /** Keeps each of an object's fields with the given probability. */
  fields<T>(probability: number, all: Record<string, T>): Record<string, T> {
    return Object.fromEntries(this.some(probability, Object.entries(all)));
  }

  maybe<T>(probability: number, make: () => T): T | undefined {
    return this.chance(probability) ? make() : undefined;
  }

  several<T>(min: number, max: number, make: (index: number) => T): T[] {
    return Array.from({ length: this.between(min, max) }, (_, index) => make(index));
  }
}
