// Planning and running, at the command line and through the API.

import type { Plan, Run } from "./contract.ts";
import { KEY, type Lab, expect, getJson } from "./fixtures.ts";
import type { Job, Nomad } from "./nomad.ts";
import type { Outcome } from "./process.ts";

export async function plan(lab: Lab, nomad: Nomad, ...args: string[]): Promise<Plan> {
  const { code, stdout, stderr } = await lab.run(["plan", "--json", ...args], nomad.env);
  expect(code, stderr).toBe(0);
  return JSON.parse(stdout) as Plan;
}

export const apply = (lab: Lab, nomad: Nomad, plan: Plan, ...args: string[]): Promise<Outcome> =>
  lab.run(["apply", "-", "--yes", ...args], nomad.env, JSON.stringify(plan));

/** As an operator. */
export function post(url: string, route: string, body: object = {}): Promise<Response> {
  const headers = { Authorization: `Bearer ${KEY}`, "Content-Type": "application/json" };
  return fetch(`${url}/api/v1/${route}`, { method: "POST", headers, body: JSON.stringify(body) });
}

/** Runs a plan to its end, and resumes it whenever it pauses. */
export async function seeThrough(url: string, plan: Plan, timeout = 200_000): Promise<Run & { pauses: number }> {
  const started = await post(url, "runs", plan);
  const { id, error } = (await started.json()) as { id: string; error?: string };
  expect(started.status, error).toBe(201);
  let pauses = 0;
  const outcome = async () => {
    const { runs } = await getJson<{ runs: Run["summary"][] }>(`${url}/api/v1/runs`);
    const run = runs.find((each) => each.id === id);
    if (run?.paused && (await post(url, `runs/${id}/resume`)).ok) pauses++;
    return run?.outcome ?? null;
  };
  await expect.poll(outcome, { timeout, intervals: [300] }).not.toBeNull();
  return { ...(await getJson<Run>(`${url}/api/v1/runs/${id}`)), pauses };
}

/** Simulated clients `a`, `b` and `c`, with every copy of these jobs on `a`. */
export async function stacked(lab: Lab, nomad: Nomad, ...jobs: Job[]): Promise<void> {
  await lab.join(nomad, "a");
  const count = (job: Job) => (job.TaskGroups as { Count: number }[])[0].Count;
  await Promise.all(jobs.map((job) => nomad.deploy(job, count(job))));
  await lab.join(nomad, "b", "c");
}
