// Compares the planner with reference solvers. The measurements are in `backend/crates/present/benches/planner`.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "../support/fixtures.ts";
import { startImbalancedCluster } from "../support/large-cluster.ts";
import type { Nomad } from "../support/nomad.ts";
import { cargoBench, quantile } from "../support/stats.ts";

/** The number of parallel requests that Plimsoll makes. */
const PARALLEL_REQUESTS = 16;

interface Measured {
  allocations: number;
  ms: number;
  bytes: number;
  moves: number;
  /** The number of nodes that are not within 10% of average, before and after the plan. */
  outside: [number, number];
}

interface Row {
  name: string;
  small: Measured;
  /** The same cluster at ten times the size. */
  large: Measured;
  /** The same cluster, planned with the largest fence limit. */
  wide: Measured;
}

/** Measures the milliseconds to download the lists, and each node and job. */
async function download(nomad: Nomad): Promise<number> {
  const get = (path: string) => fetch(`${nomad.address}/v1/${path}`);
  const list = async (path: string) => (await (await get(path)).json()) as { ID: string; Namespace?: string }[];
  const details = async () => {
    const [nodes, jobs] = await Promise.all([list("nodes"), list("jobs?namespace=*")]);
    const paths = [
      ...nodes.map(({ ID }) => `node/${ID}`),
      ...jobs.map(({ ID, Namespace }) => `job/${ID}?namespace=${Namespace}`),
    ];
    const worker = async () => {
      for (let path = paths.pop(); path; path = paths.pop()) await (await get(path)).arrayBuffer();
    };
    await Promise.all(Array.from({ length: PARALLEL_REQUESTS }, worker));
  };
  const startedAt = performance.now();
  const allocations = get("allocations?namespace=*&resources=true&task_states=false");
  await Promise.all([allocations.then((response) => response.arrayBuffer()), details()]);
  return performance.now() - startedAt;
}

for (const reference of ["exhaustive", "optimum", "descheduler"]) {
  test(`moves, against the reference: ${reference}`, async () => console.log(await cargoBench("planner", reference)));
}

test("scale: time and memory, against fetching the cluster", async ({ lab }) => {
  const nomad = await startImbalancedCluster(lab);
  const file = join(lab.dir, "cluster.json");
  const downloads: number[] = [];
  while (downloads.length < 5) downloads.push(await download(nomad));
  writeFileSync(file, (await lab.run(["snapshot"], nomad.env)).stdout);
  await nomad.cluster("stop-server");
  const rows = JSON.parse(await cargoBench("planner", "scale", file)) as Row[];
  const fetched = quantile(downloads, 0.5);
  const rounded = (value: number) => Number(value.toFixed(2));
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

/** The milliseconds of a stop-first plan, of finding its offer, and of a start-first plan with its offer. */
interface Times {
  stopFirst: number;
  offer: number;
  startFirst: number;
}

interface StartFirstRow {
  name: string;
  /** The nodes that end out of range, although no argument shows that they must. */
  unexplained: number;
  /** For balance with no limit on moves, and for the default options. */
  full: Times;
  defaults: Times;
}

test("start-first: every node in range at 1,000 nodes, and the time against stop-first", async () => {
  const rows = JSON.parse(await cargoBench("planner", "start-first", "1000")) as StartFirstRow[];
  const ratios = ({ stopFirst, offer, startFirst }: Times) => ({
    "stop-first ms": Math.round(stopFirst),
    "with offer ÷ without": Number((1 + offer / stopFirst).toFixed(2)),
    "start-first ÷ stop-first": Number((startFirst / stopFirst).toFixed(2)),
  });
  console.table(rows, ["name", "before", "impossible", "unexplained", "moves", "fallbacks", "pins"]);
  for (const options of ["full", "defaults"] as const) {
    console.log(options === "full" ? "For balance, with no limit on moves:" : "With the default options:");
    console.table(Object.fromEntries(rows.map((row) => [row.name, ratios(row[options])])));
  }
  expect(rows.filter((row) => row.unexplained > 0)).toEqual([]);
});
