// Runs `plan` and `apply --yes` repeatedly, as a nightly job would, with no operator to resume a paused run.

import { setTimeout } from "node:timers/promises";
import type { Plan } from "../support/api-types.ts";
import { type Lab, expect } from "../support/fixtures.ts";
import { type Job, type Nomad, service } from "../support/nomad.ts";
import { Rng } from "../support/rng.ts";
import { applyPlan, makePlan } from "../support/runs.ts";

export interface UnattendedRun {
  code: number | null;
  planned: number;
  stopped: number;
  /** How many moves the pre-flight expected to skip. */
  expectedSkips: number;
  seconds: number;
  /** The last lines of output, if the exit code is not 0. */
  failureOutput?: string;
}

export async function planAndApply(lab: Lab, nomad: Nomad): Promise<UnattendedRun> {
  const startedAt = performance.now();
  const savedPlan: Plan = await makePlan(lab, nomad, "--goal", "balance", "--max-moves", "5");
  const { code, stdout, stderr } = await applyPlan(lab, nomad, savedPlan);
  expect(await nomad.ineligibleNodes()).toEqual([]);
  const errors = stderr.split("\n").filter((line) => line.startsWith("plimsoll:"));
  return {
    code,
    planned: savedPlan.moves.length,
    stopped: stderr.match(/audit: write="stop"/g)?.length ?? 0,
    expectedSkips: Number(/(\d+) moves? (?:is|are) likely to be skipped/.exec(stdout)?.[1] ?? 0),
    seconds: Math.round((performance.now() - startedAt) / 1000),
    failureOutput: code === 0 ? undefined : [...stdout.split("\n").slice(-25), ...errors].join("\n"),
  };
}

/** Changes the cluster every two seconds until `signal` aborts, and returns the number of changes. */
export async function churn(nomad: Nomad, signal: AbortSignal): Promise<number> {
  const listed = await nomad.api<{ ID: string; Namespace: string; Type: string }[]>("jobs?namespace=*");
  const rng = new Rng("churn");
  const services = listed.filter((job) => job.Type === "service");
  let changes = 0;
  for (; !signal.aborted; changes++) {
    const { ID, Namespace } = rng.pick(services);
    const job = await nomad.api<Job & { TaskGroups: { Count: number; Update: object }[] }>(
      `job/${ID}?namespace=${Namespace}`,
    );
    const [group] = job.TaskGroups;
    const scale = () => {
      group.Count = Math.max(2, group.Count + rng.pick([-1, 1]));
      return nomad.register(job);
    };
    const update = () =>
      nomad.register({
        ...job,
        Meta: { release: `${changes}` },
        TaskGroups: [{ ...group, Update: { ...group.Update, MaxParallel: 20 } }],
      });
    const stop = async () => {
      const running = (await nomad.allocs(ID)).filter((alloc) => alloc.DesiredStatus === "run");
      if (running.length > 0) await nomad.api(`allocation/${rng.pick(running).ID}/stop?namespace=${Namespace}`, {});
    };
    const purgeAndRegister = async () => {
      await nomad.api("job/temporary?purge=true", undefined, "DELETE");
      await nomad.register(service("temporary", 5, 512));
    };
    await rng.pick([scale, update, stop, purgeAndRegister])();
    await setTimeout(2000);
  }
  return changes;
}
