// Checks safety rules during a run. It reads only Nomad's allocation list, and shares no logic with Plimsoll.

import type { Plan } from "../support/api-types.ts";
import { expect } from "../support/fixtures.ts";
import type { AllocStub, Nomad } from "../support/nomad.ts";

interface AllocWithTasks extends AllocStub {
  JobType: string;
  TaskStates: Record<string, { State: string }> | null;
}

const isRunning = (alloc: AllocWithTasks) => alloc.DesiredStatus === "run" && alloc.ClientStatus === "running";
const isWorking = (alloc: AllocWithTasks) =>
  isRunning(alloc) && Object.values(alloc.TaskStates ?? {}).every((task) => task.State === "running");
const workingServices = (all: AllocWithTasks[]) =>
  new Set(all.filter((alloc) => alloc.JobType === "service" && isWorking(alloc)).map((alloc) => alloc.JobID));

/** Watches Nomad's allocations while `action` runs. Returns the rule violations, and the result of `action`. */
export async function watchForViolations<T>(
  nomad: Nomad,
  approved: string[],
  action: () => Promise<T>,
): Promise<[string[], T]> {
  const list = (index = "0") => fetch(`${nomad.address}/v1/allocations?namespace=*&wait=250ms&index=${index}`);
  const before = (await (await list()).json()) as AllocWithTasks[];
  const runningBefore = new Set(
    before.filter((alloc) => isRunning(alloc) && alloc.JobType !== "sysbatch").map((alloc) => alloc.ID),
  );
  const violations = new Set<string>();
  const checkRules = async (index?: string) => {
    const response = await list(index);
    const now = (await response.json()) as AllocWithTasks[];
    for (const { ID, Name, NodeName, DesiredStatus } of now)
      if (runningBefore.has(ID) && DesiredStatus !== "run" && !approved.includes(ID))
        violations.add(`${Name} on ${NodeName} was stopped without approval`);
    const working = workingServices(now);
    for (const job of workingServices(before))
      if (!working.has(job)) violations.add(`${job} lost its last working allocation`);
    return response.headers.get("X-Nomad-Index") ?? index;
  };
  const stopWatching = new AbortController();
  const watching = (async () => {
    for (let index = await checkRules(); !stopWatching.signal.aborted;) index = await checkRules(index);
  })();
  try {
    const result = await action();
    await nomad.waitForEvaluations();
    await checkRules();
    return [[...violations], result];
  } finally {
    stopWatching.abort();
    await watching;
  }
}

/** Fails if `run` stops an allocation that is not in the plan, or the last working allocation of a service. */
export async function expectNoViolations<T>(nomad: Nomad, plan: Plan, run: () => Promise<T>): Promise<T> {
  const approved = plan.moves.map((move) => move.alloc);
  const [violations, result] = await watchForViolations(nomad, approved, run);
  expect(violations, "safety violations").toEqual([]);
  return result;
}
