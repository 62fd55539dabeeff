// Watches Nomad's own lists during a run, and knows nothing of how Plimsoll decides.

import type { Plan } from "../support/contract.ts";
import { expect } from "../support/fixtures.ts";
import type { AllocStub, Nomad } from "../support/nomad.ts";

interface Watched extends AllocStub {
  JobType: string;
  TaskStates: Record<string, { State: string }> | null;
}

const runs = (alloc: Watched) => alloc.DesiredStatus === "run" && alloc.ClientStatus === "running";
const works = (alloc: Watched) =>
  runs(alloc) && Object.values(alloc.TaskStates ?? {}).every((task) => task.State === "running");
const servicesAtWork = (all: Watched[]) =>
  new Set(all.filter((alloc) => alloc.JobType === "service" && works(alloc)).map((alloc) => alloc.JobID));

/** The rules that Nomad's allocations broke while `action` went on, and what `action` gave. */
export async function watched<T>(nomad: Nomad, approved: string[], action: () => Promise<T>): Promise<[string[], T]> {
  const list = (index = "0") => fetch(`${nomad.address}/v1/allocations?namespace=*&wait=250ms&index=${index}`);
  const before = (await (await list()).json()) as Watched[];
  const ran = new Set(before.filter((alloc) => runs(alloc) && alloc.JobType !== "sysbatch").map((alloc) => alloc.ID));
  const broken = new Set<string>();
  const judge = async (index?: string) => {
    const response = await list(index);
    const now = (await response.json()) as Watched[];
    for (const { ID, Name, NodeName, DesiredStatus } of now)
      if (ran.has(ID) && DesiredStatus !== "run" && !approved.includes(ID))
        broken.add(`${Name} on ${NodeName} was stopped without approval`);
    const atWork = servicesAtWork(now);
    for (const job of servicesAtWork(before))
      if (!atWork.has(job)) broken.add(`${job} lost its last working allocation`);
    return response.headers.get("X-Nomad-Index") ?? index;
  };
  const over = new AbortController();
  const watching = (async () => {
    for (let index = await judge(); !over.signal.aborted;) index = await judge(index);
  })();
  try {
    const result = await action();
    await nomad.untilEvaluated();
    await judge();
    return [[...broken], result];
  } finally {
    over.abort();
    await watching;
  }
}

/** Fails if `run` stops an allocation that is not in the plan, or takes a service's last working one. */
export async function refereed<T>(nomad: Nomad, plan: Plan, run: () => Promise<T>): Promise<T> {
  const approved = plan.moves.map((move) => move.alloc);
  const [broken, result] = await watched(nomad, approved, run);
  expect(broken, "what the referee saw").toEqual([]);
  return result;
}
