export function quantile(samples: number[], share: number): number {
  return samples.toSorted((a, b) => a - b)[Math.ceil(samples.length * share) - 1];
}

/** Prints rows of milliseconds, each with a reference and the ratio to it. */
export function report(columns: [string, string], rows: Record<string, [number, number]>): void {
  const row = ([reference, measured]: [number, number]) => ({
    [`${columns[0]} (ms)`]: Number(reference.toFixed(1)),
    [`${columns[1]} (ms)`]: Number(measured.toFixed(1)),
    ratio: Number((measured / reference).toFixed(1)),
  });
  console.table(Object.fromEntries(Object.entries(rows).map(([name, pair]) => [name, row(pair)])));
}
