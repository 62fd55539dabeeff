// Injects a fault at every step of a move. Each trial has its own datacenter, lock and process in one real Nomad, so
// that all trials can wait for their locks to expire at the same time.

import { Agent, type IncomingMessage } from "node:http";
import type { Plan, Runs } from "../support/api-types.ts";
import { type Lab, expect } from "../support/fixtures.ts";
import { type Nomad, service } from "../support/nomad.ts";
import { startProxy } from "../support/proxy.ts";
import { applyPlan, makePlan } from "../support/runs.ts";

export type Fault = "kill -9" | "a lost message" | "a restart of Nomad";

/** The requests of a run that has one move and fences two nodes, starting with the lock. */
const STEPS = [
  ...["lock 1", "journal 1", "journal 2", "fence 1", "fence 2", "journal 3", "stop 1", "decision 1"],
  ...["lift 1", "lift 2", "journal 4", "journal 5", "unlock 1"],
];

/** Two trials for each step: the fault comes before Nomad receives the request, or after Nomad has handled it. */
const TRIALS = STEPS.flatMap((step) => [false, true].map((reachesNomad) => ({ step, reachesNomad }))).map(
  (trial, number) => ({
    ...trial,
    name: `cell-${number}`,
  }),
);

/** How many processes read the cluster at a time. If all start at once, requests can time out on a busy machine. */
const PARALLEL_STARTS = 4;

type Trial = (typeof TRIALS)[number];

/** Returns a function that names each request by its kind and its number within that kind, such as `fence 2`. */
function requestNamer(): (request: IncomingMessage) => string {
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

const trialNodes = (...letters: string[]) =>
  TRIALS.flatMap(({ name }) => letters.map((letter) => ({ name: `${name}-${letter}`, datacenter: name })));

async function prepare(lab: Lab): Promise<[Nomad, Plan[]]> {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, ...trialNodes("a"));
  await Promise.all(
    TRIALS.map(({ name }) => nomad.deploy(service(`${name}:${name}`, 2, 100, { job: { Datacenters: [name] } }), 2)),
  );
  await lab.addNodes(nomad, ...trialNodes("b", "c"));
  const fullPlan = await makePlan(lab, nomad, "--goal", "stacking", "--exact", "--max-moves", "100");
  return [
    nomad,
    TRIALS.map(({ name }) => ({ ...fullPlan, moves: fullPlan.moves.filter((move) => move.job === name) })),
  ];
}

/** Runs all trials with this fault, and returns the outcome of each trial's run, keyed like `before stop 1`. */
export async function injectAtEveryStep(lab: Lab, fault: Fault): Promise<Record<string, string>> {
  const [nomad, plans] = await prepare(lab);
  const agent = new Agent({ maxSockets: 32 });
  const faulted = new Set<Trial>();
  const waitForAllFaults = () =>
    expect.poll(() => TRIALS.filter((trial) => !faulted.has(trial)), { timeout: 240_000 }).toEqual([]);
  let isNomadDown = fault === "a restart of Nomad";
  const restart = async () => {
    await waitForAllFaults();
    await nomad.cluster("stop-server");
    await nomad.cluster("start-server");
    await lab.addNodes(nomad, ...trialNodes("a", "b", "c"));
    isNomadDown = false;
  };
  const restarted = isNomadDown ? restart() : undefined;

  const hasReadCluster = new Set<Trial>();
  const runTrial = async (trial: Trial, savedPlan: Plan) => {
    const isNextToStart = () => TRIALS.indexOf(trial) < hasReadCluster.size + PARALLEL_STARTS;
    await expect.poll(isNextToStart, { timeout: 240_000, intervals: [50] }).toBe(true);
    const step = requestNamer();
    const requestsToFail = new WeakSet<IncomingMessage>();
    const namespaceArgs = ["--state-namespace", trial.name];
    let stops = 0;
    const injectFault = async () => {
      faulted.add(trial);
      await (fault === "kill -9" ? child.stop("SIGKILL") : restarted);
      return false;
    };
    const beforeRequest = async (request: IncomingMessage) => {
      if (request.url?.includes("lock-acquire")) hasReadCluster.add(trial);
      // From the trial's step until the restart is over, Nomad is unreachable for this process.
      if (faulted.has(trial) && isNomadDown) return injectFault();
      if (step(request) === trial.step && !faulted.has(trial)) requestsToFail.add(request);
      if (requestsToFail.has(request) && !trial.reachesNomad) return injectFault();
      stops += Number(request.url?.includes("/stop"));
      return true;
    };
    const beforeResponse = (request: IncomingMessage) => !requestsToFail.has(request) || injectFault();
    const env = { NOMAD_ADDR: await startProxy(lab, nomad, { beforeRequest, beforeResponse, agent }) };
    const child = lab.start(["apply", "-", "--yes", ...namespaceArgs], env, JSON.stringify(savedPlan));
    const [{ code, stdout, stderr }] = await Promise.all([child.exited, restarted]);
    expect(faulted.has(trial), `apply ended before ${trial.step}:\n${stdout}${stderr}`).toBe(true);
    const recovered = await lab.run(["recover", ...namespaceArgs], env);
    expect(recovered.code, recovered.stderr).toBe(0);
    const { runs } = JSON.parse((await lab.run(["runs", "--json", ...namespaceArgs], env)).stdout) as Runs;
    expect(runs.map((run) => run.outcome)).not.toContain(null);
    return { code, stops, namespaceArgs, outcome: runs.at(0)?.outcome ?? "never started" };
  };
  const results = await Promise.all(TRIALS.map((trial, number) => runTrial(trial, plans[number])));
  await waitForAllFaults();
  expect(await nomad.ineligibleNodes(), "nodes left fenced").toEqual([]);

  // If an operator applies the plan again, each move is still made exactly once.
  for (const [number, { stops, namespaceArgs }] of results.entries()) {
    const { name } = TRIALS[number];
    const retry = await applyPlan(lab, nomad, plans[number], ...namespaceArgs);
    expect([stops, retry.code], `${JSON.stringify(TRIALS[number])}: ${retry.stderr}`).toEqual(stops ? [1, 2] : [0, 0]);
    expect(await nomad.allocs(name)).toHaveLength(3);
  }
  return Object.fromEntries(
    TRIALS.map(({ step, reachesNomad }, number) => [
      `${reachesNomad ? "after" : "before"} ${step}`,
      results[number].outcome,
    ]),
  );
}
