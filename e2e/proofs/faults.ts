// One fault at every step of a move. Each step has a datacenter, a lock and a process of its own in one
// real Nomad, so that all of them wait out their locks together.

import { Agent, type IncomingMessage } from "node:http";
import type { Plan, Runs } from "../support/contract.ts";
import { type Lab, expect } from "../support/fixtures.ts";
import { type Nomad, service } from "../support/nomad.ts";
import { proxy } from "../support/proxy.ts";
import { apply, plan } from "../support/runs.ts";

export type Fault = "kill -9" | "a lost message" | "a restart of Nomad";

/** The requests of a run with one move and a fence of two nodes, from the lock on. */
const STEPS = [
  ...["lock 1", "journal 1", "journal 2", "fence 1", "fence 2", "journal 3", "stop 1", "decision 1"],
  ...["lift 1", "lift 2", "journal 4", "journal 5", "unlock 1"],
];

/** The fault strikes before Nomad gets a request, or after it has acted on it. */
const CELLS = STEPS.flatMap((step) => [false, true].map((arrives) => ({ step, arrives }))).map((cell, number) => ({
  ...cell,
  name: `cell-${number}`,
}));

type Cell = (typeof CELLS)[number];

/** Names each request by its kind and its number among those. */
function counter(): (request: IncomingMessage) => string {
  const counts = new Map<string, number>();
  return ({ method, url = "" }) => {
    const writes: [string, string][] = [
      ["lock-acquire", "lock"],
      ["lock-release", "unlock"],
      ["plimsoll/runs/", "journal"],
      ["/eligibility", counts.has("stop") || counts.get("fence") === 2 ? "lift" : "fence"],
      ["/stop", "stop"],
    ];
    const reads: [string, string][] = counts.has("stop") ? [["/allocations?", "decision"]] : [];
    const kind = (method === "PUT" ? writes : reads).find(([part]) => url.includes(part))?.[1] ?? "other";
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    return `${kind} ${counts.get(kind)}`;
  };
}

const hosts = (...letters: string[]) =>
  CELLS.flatMap(({ name }) => letters.map((letter) => ({ name: `${name}-${letter}`, datacenter: name })));

async function prepare(lab: Lab): Promise<[Nomad, Plan[]]> {
  const nomad = await lab.nomad();
  await lab.join(nomad, ...hosts("a"));
  await Promise.all(
    CELLS.map(({ name }) => nomad.deploy(service(`${name}:${name}`, 2, 100, { job: { Datacenters: [name] } }), 2)),
  );
  await lab.join(nomad, ...hosts("b", "c"));
  const whole = await plan(lab, nomad, "--goal", "stacking", "--exact", "--max-moves", "100");
  return [nomad, CELLS.map(({ name }) => ({ ...whole, moves: whole.moves.filter((move) => move.job === name) }))];
}

export async function atEveryStep(lab: Lab, fault: Fault): Promise<Record<string, string>> {
  const [[nomad, plans], agent] = [await prepare(lab), new Agent({ maxSockets: 32 })];
  const struck = new Set<Cell>();
  const isEveryStepReached = () =>
    expect.poll(() => CELLS.filter((cell) => !struck.has(cell)), { timeout: 90_000 }).toEqual([]);
  let isAway = fault === "a restart of Nomad";
  const restart = async () => {
    await isEveryStepReached();
    await nomad.cluster("stop-server");
    await nomad.cluster("start-server");
    await lab.join(nomad, ...hosts("a", "b", "c"));
    isAway = false;
  };
  const restarted = isAway ? restart() : undefined;

  const attempt = async (cell: Cell, saved: Plan) => {
    const [step, doomed, state] = [counter(), new WeakSet<IncomingMessage>(), ["--state-namespace", cell.name]];
    let stops = 0;
    const strike = async () => {
      struck.add(cell);
      await (fault === "kill -9" ? child.stop("SIGKILL") : restarted);
      return false;
    };
    const gate = async (request: IncomingMessage) => {
      // For this process, Nomad is away from its step on.
      if (struck.has(cell) && isAway) return strike();
      if (step(request) === cell.step && !struck.has(cell)) doomed.add(request);
      if (doomed.has(request) && !cell.arrives) return strike();
      stops += Number(request.url?.includes("/stop"));
      return true;
    };
    const exit = (request: IncomingMessage) => !doomed.has(request) || strike();
    const env = { NOMAD_ADDR: await proxy(lab, nomad, { gate, exit, agent }) };
    const child = lab.start(["apply", "-", "--yes", ...state], env, JSON.stringify(saved));
    const [{ code }] = await Promise.all([child.ended, restarted]);
    const recovered = await lab.run(["recover", ...state], env);
    expect(recovered.code, recovered.stderr).toBe(0);
    const { runs } = JSON.parse((await lab.run(["runs", "--json", ...state], env)).stdout) as Runs;
    expect(runs.map((run) => run.outcome)).not.toContain(null);
    return { code, stops, state, outcome: runs.at(0)?.outcome ?? "never began" };
  };
  const results = await Promise.all(CELLS.map((cell, number) => attempt(cell, plans[number])));
  await isEveryStepReached();
  expect(await nomad.ineligible(), "nodes left fenced").toEqual([]);

  // An operator who tries again gets each move made once.
  for (const [number, { stops, state }] of results.entries()) {
    const { name } = CELLS[number];
    const again = await apply(lab, nomad, plans[number], ...state);
    expect([stops, again.code], `${JSON.stringify(CELLS[number])}: ${again.stderr}`).toEqual(stops ? [1, 2] : [0, 0]);
    expect(await nomad.allocs(name)).toHaveLength(3);
  }
  return Object.fromEntries(
    CELLS.map(({ step, arrives }, number) => [`${arrives ? "after" : "before"} ${step}`, results[number].outcome]),
  );
}
