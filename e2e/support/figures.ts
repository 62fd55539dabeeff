// Taking and printing the benchmarks' figures.

import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { ROOT } from "./process.ts";

export function quantile(samples: number[], share: number): number {
  return samples.toSorted((a, b) => a - b)[Math.ceil(samples.length * share) - 1];
}

export const median = (samples: number[]): number => quantile(samples, 0.5);

/** One after the other. */
export async function repeated<T>(rounds: number, take: (round: number) => Promise<T>): Promise<T[]> {
  const taken = [];
  for (let round = 0; round < rounds; round++) taken.push(await take(round));
  return taken;
}

/** What a benchmark of `shared/benches` prints. */
export async function cargoBench(name: string, ...args: string[]): Promise<string> {
  const cargo = ["bench", "--locked", "--quiet", "--package", "plimsoll-shared", "--bench", name, "--", ...args];
  return (await promisify(execFile)("cargo", cargo, { cwd: ROOT })).stdout;
}

/** Prints rows, each with a reference and the ratio to it. */
export function report(columns: [string, string], rows: Record<string, number[]>): void {
  const rounded = (figure: number) => Number(figure.toPrecision(3));
  const row = ([reference, measured]: number[]) => ({
    [columns[0]]: rounded(reference),
    [columns[1]]: rounded(measured),
    ratio: rounded(measured / reference),
  });
  console.table(Object.fromEntries(Object.entries(rows).map(([name, pair]) => [name, row(pair)])));
}

export const percent = (shares: number[]): string => shares.map((share) => `${(100 * share).toFixed(1)}%`).join(" → ");
