// The planner against its references. The measuring is in `shared/benches/planner`.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "../support/fixtures.ts";
import type { Nomad } from "../support/nomad.ts";
import { cargoBench, quantile } from "../support/figures.ts";
import { lopsided } from "../support/large.ts";

/** As many requests at a time as Plimsoll makes. */
const LANES = 16;

interface Measured {
  allocations: number;
  ms: number;
  bytes: number;
  moves: number;
  /** Nodes outside the band, before and after. */
  outside: [number, number];
}

interface Row {
  name: string;
  small: Measured;
  /** At ten times the size. */
  large: Measured;
  /** With the largest fence. */
  wide: Measured;
}

/** The milliseconds that the lists, and each node and job, take to arrive. */
async function download(nomad: Nomad): Promise<number> {
  const get = (path: string) => fetch(`${nomad.address}/v1/${path}`);
  const list = async (path: string) => (await (await get(path)).json()) as { ID: string; Namespace?: string }[];
  const details = async () => {
    const [nodes, jobs] = await Promise.all([list("nodes"), list("jobs?namespace=*")]);
    const paths = [
      ...nodes.map(({ ID }) => `node/${ID}`),
      ...jobs.map(({ ID, Namespace }) => `job/${ID}?namespace=${Namespace}`),
    ];
    const lane = async () => {
      for (let path; (path = paths.pop());) await (await get(path)).arrayBuffer();
    };
    await Promise.all(Array.from({ length: LANES }, lane));
  };
  const began = performance.now();
  const allocations = get("allocations?namespace=*&resources=true&task_states=false");
  await Promise.all([allocations.then((response) => response.arrayBuffer()), details()]);
  return performance.now() - began;
}

for (const reference of ["exhaustive", "optimum", "descheduler"]) {
  test(`moves, against the reference: ${reference}`, async () => console.log(await cargoBench("planner", reference)));
}

test("scale: time and memory, against fetching the cluster", async ({ lab }) => {
  const nomad = await lopsided(lab);
  const [file, downloads] = [join(lab.dir, "cluster.json"), []] as [string, number[]];
  while (downloads.length < 5) downloads.push(await download(nomad));
  writeFileSync(file, (await lab.run(["snapshot"], nomad.env)).stdout);
  await nomad.cluster("stop-server");
  const rows = JSON.parse(await cargoBench("planner", "scale", file)) as Row[];
  const [fetched, rounded] = [quantile(downloads, 0.5), (figure: number) => Number(figure.toFixed(2))];
  const figures = (plan: Measured) => ({
    moves: plan.moves,
    outside: plan.outside.join(" → "),
    ms: plan.ms,
    "÷ fetch": rounded(plan.ms / fetched),
  });
  const scaling = ({ small, large }: Row) => ({
    allocations: small.allocations,
    ...figures(small),
    MB: Math.round(small.bytes / 2 ** 20),
    "time × 10": rounded(large.ms / small.ms),
    "memory × 10": rounded(large.bytes / small.bytes),
    "outside × 10": large.outside.join(" → "),
  });
  console.log(`The fetch takes ${Math.round(fetched)} ms.`);
  console.table(Object.fromEntries(rows.map((row) => [row.name, scaling(row)])));
  console.log("With the largest fence:");
  console.table(Object.fromEntries(rows.map((row) => [row.name, figures(row.wide)])));
});
