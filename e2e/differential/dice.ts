// Random choices that a seed repeats.

import { createHash } from "node:crypto";

export class Dice {
  private thrown = 0;

  constructor(private readonly seed: string) {}

  /** From 0 up to, but not including, 1. */
  private next(): number {
    return createHash("sha256").update(`${this.seed}/${this.thrown++}`).digest().readUInt32BE() / 2 ** 32;
  }

  chance(share: number): boolean {
    return this.next() < share;
  }

  between(least: number, most: number): number {
    return least + Math.floor(this.next() * (most - least + 1));
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)];
  }

  /** Each with the given chance. */
  some<T>(share: number, choices: readonly T[]): T[] {
    return choices.filter(() => this.chance(share));
  }

  /** Some of an object's fields. */
  fields<T>(share: number, all: Record<string, T>): Record<string, T> {
    return Object.fromEntries(this.some(share, Object.entries(all)));
  }

  maybe<T>(share: number, make: () => T): T | undefined {
    return this.chance(share) ? make() : undefined;
  }

  several<T>(least: number, most: number, make: (index: number) => T): T[] {
    return Array.from({ length: this.between(least, most) }, (_, index) => make(index));
  }
}
