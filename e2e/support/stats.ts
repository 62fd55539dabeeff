// Statistics and table printing for the benchmarks.

import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { ROOT } from "./process.ts";

export function quantile(samples: number[], fraction: number): number {
  return samples.toSorted((a, b) => a - b)[Math.ceil(samples.length * fraction) - 1];
}

export const median = (samples: number[]): number => quantile(samples, 0.5);

/** Calls `measure` for each round, one after the other, and returns the results. */
export async function repeat<T>(rounds: number, measure: (round: number) => Promise<T>): Promise<T[]> {
  const results = [];
  for (let round = 0; round < rounds; round++) results.push(await measure(round));
  return results;
}

/** Runs one of the Rust benchmarks in `backend/crates/present/benches`, and returns its output. */
export async function cargoBench(name: string, ...args: string[]): Promise<string> {
  const cargo = ["bench", "--locked", "--quiet", "--package", "plimsoll-present", "--bench", name, "--", ...args];
  return (await promisify(execFile)("cargo", cargo, { cwd: ROOT })).stdout;
}

/** Prints a table of `[reference, measured]` pairs, with the ratio of each pair. */
export function printComparison(columns: [string, string], rows: Record<string, number[]>): void {
  const rounded = (value: number) => Number(value.toPrecision(3));
  const row = ([reference, measured]: number[]) => ({
    [columns[0]]: rounded(reference),
    [columns[1]]: rounded(measured),
    ratio: rounded(measured / reference),
  });
  console.table(Object.fromEntries(Object.entries(rows).map(([name, pair]) => [name, row(pair)])));
}

export const formatPercents = (fractions: number[]): string =>
  fractions.map((fraction) => `${(100 * fraction).toFixed(1)}%`).join(" → ");
