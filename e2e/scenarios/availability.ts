// Moves allocations that serve HTTP on real clients, and counts how often fewer of them answer than the group's count.

import type { Method } from "../support/api-types.ts";
import { type Lab, expect, expectExitCode } from "../support/fixtures.ts";
import { type Job, type Nomad, nomadBinary } from "../support/nomad.ts";
import { deployStable, liveAllocs } from "../support/pins.ts";
import { type ProbeCounts, probeDuring, webService } from "../support/probes.ts";

const PROBE_INTERVAL_MS = 50;
const NODES = ["node-01", "node-02", "node-03", "node-04"];
const COUNTS = [1, 3];
const webOf = (count: number) => webService(`web-${count}`, count);

export interface Availability extends ProbeCounts {
  method: Method;
  count: number;
  /** How long each move took. */
  seconds: number[];
}

/** Moves one allocation to a node that has none of its group, and returns how many seconds that took. */
async function moveOne(lab: Lab, nomad: Nomad, job: Job, method: Method, round: number): Promise<number> {
  const before = await liveAllocs(nomad, job);
  const { ID, Name } = before[round % before.length];
  const to = NODES.filter((node) => before.every((alloc) => alloc.NodeName !== node))[0];
  const accept = method === "start-first" ? "overlap" : "downtime";
  const started = performance.now();
  expectExitCode(
    await lab.run(["move", ID, "--to", to, "--method", method, "--accept", accept, "--yes"], nomad.env),
    0,
  );
  const seconds = (performance.now() - started) / 1000;
  expect((await liveAllocs(nomad, job)).filter((alloc) => alloc.Name === Name)).toMatchObject([{ NodeName: to }]);
  return seconds;
}

/** Makes `moves` moves with each method, in a group of one and in a group of three. */
export async function measureAvailability(lab: Lab, release: string, moves: number): Promise<Availability[]> {
  // Slow probes overlap, so they need more connections than Nomad allows by default.
  const nomad = await lab.startNomad(NODES.length, { NOMAD: nomadBinary(release), CONNECTIONS: "0" });
  await deployStable(nomad, ...COUNTS.map(webOf));
  const results = [];
  // Start-first goes first, because a restart just before a move could hold it back.
  for (const method of ["start-first", "stop-first"] as const) {
    for (const count of COUNTS) {
      const job = webOf(count);
      const seconds: number[] = [];
      const [counts] = await probeDuring(nomad, [job], PROBE_INTERVAL_MS, async () => {
        for (let round = 0; round < moves; round++) seconds.push(await moveOne(lab, nomad, job, method, round));
      });
      results.push({ method, count, ...counts, seconds });
    }
  }
  return results;
}

/** Stop-first must fail some probes, or the probes would prove nothing about start-first. */
export function expectOnlyStopFirstIsShort(results: Availability[]): void {
  expect(results.map(({ method, count, short }) => [method, count, short > 0])).toEqual([
    ["start-first", 1, false],
    ["start-first", 3, false],
    ["stop-first", 1, true],
    ["stop-first", 3, true],
  ]);
}
