// A nightly job's two commands, again and again, with nobody to decide on a pause.

import { setTimeout } from "node:timers/promises";
import { Dice } from "../differential/dice.ts";
import type { Plan } from "../support/contract.ts";
import { type Lab, expect } from "../support/fixtures.ts";
import { type Job, type Nomad, service } from "../support/nomad.ts";
import { apply, plan } from "../support/runs.ts";

export interface Round {
  code: number | null;
  planned: number;
  stopped: number;
  /** How many moves the pre-flight expected to skip. */
  doubted: number;
  seconds: number;
  /** Its last lines, where the exit code is not 0. */
  why?: string;
}

export async function round(lab: Lab, nomad: Nomad): Promise<Round> {
  const began = performance.now();
  const saved: Plan = await plan(lab, nomad, "--goal", "balance", "--max-moves", "5");
  const { code, stdout, stderr } = await apply(lab, nomad, saved);
  expect(await nomad.ineligible()).toEqual([]);
  const complaints = stderr.split("\n").filter((line) => line.startsWith("plimsoll:"));
  return {
    code,
    planned: saved.moves.length,
    stopped: stderr.match(/audit: write="stop"/g)?.length ?? 0,
    doubted: Number(/(\d+) moves? (?:is|are) likely to be skipped/.exec(stdout)?.[1] ?? 0),
    seconds: Math.round((performance.now() - began) / 1000),
    why: code === 0 ? undefined : [...stdout.split("\n").slice(-25), ...complaints].join("\n"),
  };
}

/** Every two seconds until `signal`, a service is scaled or updated, an allocation is stopped, or a job comes or goes. */
export async function churn(nomad: Nomad, signal: AbortSignal): Promise<number> {
  const listed = await nomad.api<{ ID: string; Namespace: string; Type: string }[]>("jobs?namespace=*");
  const [dice, services] = [new Dice("churn"), listed.filter((job) => job.Type === "service")];
  let changes = 0;
  for (; !signal.aborted; changes++) {
    const { ID, Namespace } = dice.pick(services);
    const job = await nomad.api<Job & { TaskGroups: { Count: number; Update: object }[] }>(
      `job/${ID}?namespace=${Namespace}`,
    );
    const [group] = job.TaskGroups;
    const scale = () => ((group.Count = Math.max(2, group.Count + dice.pick([-1, 1]))), nomad.register(job));
    const update = () =>
      nomad.register({
        ...job,
        Meta: { release: `${changes}` },
        TaskGroups: [{ ...group, Update: { ...group.Update, MaxParallel: 20 } }],
      });
    const stop = async () => {
      const running = (await nomad.allocs(ID)).filter((alloc) => alloc.DesiredStatus === "run");
      if (running.length > 0) await nomad.api(`allocation/${dice.pick(running).ID}/stop?namespace=${Namespace}`, {});
    };
    const comeAndGo = async () => {
      await nomad.api("job/visitor?purge=true", undefined, "DELETE");
      await nomad.register(service("visitor", 5, 512));
    };
    await dice.pick([scale, update, stop, comeAndGo])();
    await setTimeout(2000);
  }
  return changes;
}
