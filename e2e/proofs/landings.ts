// Where replacements land, against what their previews said.

import type { MoveResult, Plan } from "../support/contract.ts";
import { quantile } from "../support/figures.ts";
import { type Lab, expect, getJson, untilReady } from "../support/fixtures.ts";
import { type AllocStub, type Nomad, service } from "../support/nomad.ts";
import { seeThrough } from "../support/runs.ts";
import { refereed } from "./referee.ts";

/** Few enough for the default fence to surround. */
const NODES = 60;
const FILLED = 20;
const PLAN = 10;

export interface Landings {
  moves: number;
  /** Shares from 0 to 1: as the previews stated them, and as they came out. */
  acceptable: [number, number];
  named: [number, number];
  fenceNodes: number;
  fenceMillis: number;
}

/** A third of the nodes hold all the work. Nodes and jobs differ in size, so that no scores are equal. */
async function crowded(lab: Lab, ALGORITHM: string, jobs: number): Promise<Nomad> {
  const nomad = await lab.nomad(0, { ALGORITHM });
  lab.atEnd(() => nomad.cluster("stop-server"));
  const nodes = Array.from({ length: NODES }, (_, number) => ({
    name: `n${number}`,
    cpu: 200 * jobs + 97 * ((number * 7) % 23),
    memory: 300 * jobs + 61 * ((number * 11) % 29),
  }));
  await lab.own(nomad.fleet(nodes.slice(0, FILLED), 3000)).printed(/^ready:/m);
  const job = (number: number) => service(`job-${number}`, 12, 260 + 20 * (number % 12));
  await Promise.all(Array.from({ length: jobs }, (_, number) => nomad.deploy(job(number), 12)));
  await lab.own(nomad.fleet(nodes.slice(FILLED), 3000)).printed(/^ready:/m);
  return nomad;
}

/** Runs plans for balance until `wanted` moves of the kind have been made. */
export async function landings(lab: Lab, algorithm: string, exact: boolean, wanted: number): Promise<Landings> {
  const nomad = await crowded(lab, algorithm, Math.max(10, Math.ceil(wanted / 4)));
  const [{ url }, made] = [await lab.serve(nomad.env), [] as MoveResult[]];
  await untilReady(url);
  while (made.length < wanted) {
    const plan = await getJson<Plan>(`${url}/api/v1/plan?goal=balance&tolerance=3&max_moves=${PLAN}&exact=${exact}`);
    expect(plan.moves.length, `moves to make after ${made.length}`).toBeGreaterThan(0);
    const { moves } = await refereed(nomad, plan, () => seeThrough(url, plan));
    const allocs = new Map((await nomad.api<AllocStub[]>("allocations")).map((alloc) => [alloc.ID, alloc]));
    const actual = moves.map(({ id }) => allocs.get(allocs.get(id)?.NextAllocation ?? "")?.NodeName ?? null);
    expect(moves.map((move) => move.landed)).toEqual(actual);
    made.push(...moves.filter((move) => move.landed !== null && move.exact === exact));
    await expect.poll(async () => (await getJson<Plan>(`${url}/api/v1/plan?goal=drift`)).pinned).toEqual([]);
  }
  expect(await nomad.ineligible()).toEqual([]);
  const mean = (of: (move: MoveResult) => number | boolean) =>
    made.reduce((sum, move) => sum + Number(of(move)), 0) / made.length;
  const median = (part: "nodes" | "millis") =>
    quantile(
      made.map((move) => move.fence?.[part] ?? NaN),
      0.5,
    );
  return {
    moves: made.length,
    acceptable: [
      mean((move) => move.chance),
      mean(({ landing }) => landing === "previewed" || landing === "acceptable"),
    ],
    named: [mean((move) => move.chance_of_to), mean((move) => move.landed === move.to)],
    fenceNodes: median("nodes"),
    fenceMillis: median("millis"),
  };
}
