// The planner against its references. The measuring is in `shared/benches/planner`.

import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "../support/fixtures.ts";
import type { Nomad } from "../support/nomad.ts";
import { ROOT } from "../support/process.ts";
import { quantile, report } from "./figures.ts";
import { fill, play, thousandNodes } from "./large.ts";

/** As many requests at a time as Plimsoll makes. */
const LANES = 16;

interface Measured {
  ms: number;
  MB: number;
}

async function planner(...args: string[]): Promise<string> {
  const cargo = ["bench", "--locked", "--quiet", "--package", "plimsoll-shared", "--bench", "planner", "--", ...args];
  return (await promisify(execFile)("cargo", cargo, { cwd: ROOT })).stdout;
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
  test(`moves, against the reference: ${reference}`, async () => console.log(await planner(reference)));
}

test("scale: time and memory, against fetching the cluster", async ({ lab }) => {
  const [nomad, nodes] = [await lab.nomad(0, { ALGORITHM: "spread" }), await thousandNodes()];
  await play(lab, nomad, nodes.slice(0, 850));
  await fill(nomad);
  // These stay empty, as nodes do that are new or have been drained.
  await play(lab, nomad, nodes.slice(850));
  const isQuiet = async () => (await nomad.api<[]>('evaluations?namespace=*&filter=Status=="pending"')).length === 0;
  const isStarted = async () => (await nomad.allocs("node-exporter")).every((a) => a.ClientStatus === "running");
  await expect.poll(async () => (await isQuiet()) && (await isStarted()), { timeout: 300_000 }).toBe(true);

  const [file, downloads] = [join(lab.dir, "cluster.json"), []] as [string, number[]];
  while (downloads.length < 5) downloads.push(await download(nomad));
  writeFileSync(file, (await lab.run(["snapshot"], nomad.env)).stdout);
  await nomad.cluster("stop-server");
  const [small, large] = JSON.parse(await planner("scale", file)) as Record<"band" | "usual", Measured>[];
  console.table({ band: small.band, "band × 10": large.band, usual: small.usual, "usual × 10": large.usual });
  report(["fetch", "plan"], { "to the band": [quantile(downloads, 0.5), small.band.ms] });
  const growth = (plan: "band" | "usual") => ({
    time: Number((large[plan].ms / small[plan].ms).toFixed(1)),
    memory: Number((large[plan].MB / small[plan].MB).toFixed(1)),
  });
  console.table({ "band, at 10 times the size": growth("band"), "usual, at 10 times the size": growth("usual") });
});
