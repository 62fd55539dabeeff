// Helpers to make and apply plans, with the CLI and with the HTTP API.

import type { Plan, Run } from "./api-types.ts";
import { type Lab, OPERATOR_KEY, expect, getJson } from "./fixtures.ts";
import type { Job, Nomad } from "./nomad.ts";
import type { ProcessResult } from "./process.ts";
import { startProxy } from "./proxy.ts";

export async function makePlan(lab: Lab, nomad: Nomad, ...args: string[]): Promise<Plan> {
  const { code, stdout, stderr } = await lab.run(["plan", "--json", ...args], nomad.env);
  expect(code, stderr).toBe(0);
  return JSON.parse(stdout) as Plan;
}

export const applyPlan = (lab: Lab, nomad: Nomad, plan: Plan, ...args: string[]): Promise<ProcessResult> =>
  lab.run(["apply", "-", "--yes", ...args], nomad.env, JSON.stringify(plan));

/** Applies a plan, and kills the process just before it stops an allocation. This leaves the nodes fenced. */
export async function crashWhileFenced(lab: Lab, nomad: Nomad, planJson: string): Promise<void> {
  const beforeRequest = async ({ url = "" }) => {
    if (!url.includes("/stop")) return true;
    await child.stop("SIGKILL");
    return false;
  };
  const child = lab.start(
    ["apply", "-", "--yes"],
    { NOMAD_ADDR: await startProxy(lab, nomad, { beforeRequest }) },
    planJson,
  );
  await child.exited;
}

/** Sends a POST request to the API with the operator key. */
export function postAsOperator(url: string, route: string, body: object = {}): Promise<Response> {
  const headers = { Authorization: `Bearer ${OPERATOR_KEY}`, "Content-Type": "application/json" };
  return fetch(`${url}/api/v1/${route}`, { method: "POST", headers, body: JSON.stringify(body) });
}

/** Runs a plan to its end, and resumes it whenever it pauses. */
export async function runToEnd(url: string, plan: Plan, timeout = 200_000): Promise<Run & { pauses: number }> {
  const started = await postAsOperator(url, "runs", plan);
  const { id, error } = (await started.json()) as { id: string; error?: string };
  expect(started.status, error).toBe(201);
  let pauses = 0;
  const outcome = async () => {
    const { runs } = await getJson<{ runs: Run["summary"][] }>(`${url}/api/v1/runs`);
    const run = runs.find((each) => each.id === id);
    if (run?.paused && (await postAsOperator(url, `runs/${id}/resume`)).ok) pauses++;
    return run?.outcome ?? null;
  };
  await expect.poll(outcome, { timeout, intervals: [300] }).not.toBeNull();
  return { ...(await getJson<Run>(`${url}/api/v1/runs/${id}`)), pauses };
}

/** Adds the simulated clients `a`, `b` and `c`, and places all allocations of these jobs on `a`. */
export async function deployStacked(lab: Lab, nomad: Nomad, ...jobs: Job[]): Promise<void> {
  await lab.addNodes(nomad, "a");
  const count = (job: Job) => (job.TaskGroups as { Count: number }[])[0].Count;
  await Promise.all(jobs.map((job) => nomad.deploy(job, count(job))));
  await lab.addNodes(nomad, "b", "c");
}
