// Moves the allocations of a job that uses many features, on real clients, and checks that the job ends as it began.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Method } from "../support/api-types.ts";
import { type Lab, expect, expectExitCode } from "../support/fixtures.ts";
import { type Nomad, nomadBinary } from "../support/nomad.ts";
import {
  type StoredJob,
  jobPath,
  liveAllocs,
  previewMove,
  readJob,
  specification,
  waitUntilStable,
} from "../support/pins.ts";
import { Child } from "../support/process.ts";
import { applyPlan, makePlan } from "../support/runs.ts";

/** Nomad cannot tag a job that has a slash in its ID, so `start-first.spec.ts` covers that. */
const JOB = { ID: "shop+v2%ü?#", Namespace: "retail" };

const sleeps = (seconds: string) => `
      driver = "raw_exec"
      config {
        command = "sleep"
        args    = [${seconds}]
      }
      resources {
        cpu    = 50
        memory = 32
      }`;

const FILE = `
variable "seconds" { type = string }

job "${JOB.ID}" {
  namespace = "${JOB.Namespace}"
  meta { owner = "retail" }
  spread { attribute = "\${node.datacenter}" }
  update {
    min_healthy_time = "1s"
    canary           = 1
    auto_promote     = true
    auto_revert      = true
  }

  group "web" {
    count = 3
    update { max_parallel = 2 }
    scaling {
      min = 1
      max = 3
    }
    constraint {
      attribute = "\${attr.kernel.name}"
      value     = "linux"
    }
    affinity {
      attribute = "\${node.datacenter}"
      value     = "dc1"
    }
    network {
      port "http" {}
    }
    service {
      name        = "web"
      provider    = "nomad"
      port        = "http"
      tags        = ["live"]
      canary_tags = ["canary"]
    }
    task "setup" {
      lifecycle { hook = "prestart" }${sleeps('"0"')}
    }
    task "main" {
      identity {
        name = "extra"
        aud  = ["example.invalid"]
        ttl  = "1h"
      }
      affinity {
        attribute = "\${attr.kernel.name}"
        value     = "linux"
      }
      template {
        destination = "local/index"
        data        = "{{ env \\"NOMAD_ALLOC_INDEX\\" }}"
      }${sleeps("var.seconds")}
    }
  }

  group "worker" {
    count = 2
    task "proxy" {
      lifecycle {
        hook    = "prestart"
        sidecar = true
      }${sleeps("var.seconds")}
    }
    task "main" {${sleeps("var.seconds")}
    }
  }
}
`;

/** Where each allocation runs, and when its tasks were started. */
async function readAllocs(nomad: Nomad) {
  return (await liveAllocs(nomad, JOB)).map(({ ID, Name, NodeName, TaskStates }) => ({
    ID,
    Name,
    NodeName,
    starts: Object.entries(TaskStates ?? {})
      .map(([task, state]) => [task, state.StartedAt, state.Restarts])
      .sort(),
  }));
}

async function deployOnOneNode(lab: Lab, release: string) {
  const nomad = await lab.startNomad(3, { NOMAD: nomadBinary(release) });
  const file = join(lab.dir, "shop.nomad.hcl");
  writeFileSync(file, FILE);
  const runWithFile = (...args: string[]) =>
    new Child(nomadBinary(release), ["job", ...args, "-var", "seconds=900", file], nomad.env).exited;
  await nomad.api(`namespace/${JOB.Namespace}`, { Name: JOB.Namespace });
  for (const node of ["node-02", "node-03"]) await nomad.setEligibility(node, "ineligible");
  expectExitCode(await runWithFile("run", "-detach"), 0);
  await waitUntilStable(nomad, JOB);
  for (const node of ["node-02", "node-03"]) await nomad.setEligibility(node, "eligible");
  const planFile = async () => {
    const result = await runWithFile("plan");
    expectExitCode(result, 0);
    return result.stdout;
  };
  return { nomad, planFile };
}

/** Spreads the job with one pin, and then moves allocations to nodes that already run their group. */
export async function moveUntidyJob(lab: Lab, release: string): Promise<void> {
  const { nomad, planFile } = await deployOnOneNode(lab, release);
  const hasTags = release !== "1.7.7";
  if (hasTags) await nomad.api(jobPath(JOB, "/versions/golden/tag"), { Version: 0 });
  const readSource = async (version: number) => ({
    ...(await nomad.api<object>(`${jobPath(JOB, "/submission")}&version=${version}`)),
    Version: undefined,
    JobModifyIndex: undefined,
  });
  const original = await readJob(nomad, JOB);
  const source = await readSource(0);
  expect(source).toMatchObject({ Source: FILE, VariableFlags: { seconds: "900" } });

  /** Expects `move` to replace only these allocations, with one pin. */
  const expectOnlyMoves = async (moves: { alloc: string; to: string }[], move: () => Promise<void>) => {
    const before = await readAllocs(nomad);
    const { Version } = await readJob(nomad, JOB);
    await move();
    const after = await readAllocs(nomad);
    const [staying, arrived] = [true, false].map((isOld) =>
      after.filter(({ ID }) => before.some((alloc) => alloc.ID === ID) === isOld),
    );
    expect(staying).toEqual(before.filter(({ ID }) => moves.every(({ alloc }) => alloc !== ID)));
    expect(arrived.map(({ NodeName }) => NodeName).sort()).toEqual(moves.map(({ to }) => to).sort());
    expect(after.map(({ Name }) => Name)).toEqual(before.map(({ Name }) => Name));

    const job = await waitUntilStable(nomad, JOB);
    expect([job.Version, job.VersionTag ?? null]).toEqual([Version + 2, null]);
    expect(specification(job)).toEqual(specification(original));
    expect(await readSource(job.Version)).toEqual(source);
    // Nomad marks a job that would change with "+/-".
    expect(await planFile()).toMatch(/^Job: .*"web" \(3 ignore\).*"worker" \(2 ignore\)/s);
    const services = () => nomad.api<{ Tags: string[] }[]>(`service/web?namespace=${JOB.Namespace}`);
    await expect.poll(async () => (await services()).map(({ Tags }) => Tags)).toEqual([["live"], ["live"], ["live"]]);
  };

  const plan = await makePlan(lab, nomad, "--goal", "stacking", "--method", "start-first");
  expect(plan.moves.map(({ method, pin }) => [method, pin])).toEqual(Array(3).fill(["start-first", 1]));
  await expectOnlyMoves(plan.moves, async () => expectExitCode(await applyPlan(lab, nomad, plan), 0));

  // Before Nomad 1.10, the affinity that chooses between two nodes of `web` would restart all its allocations.
  const methods: Record<string, Method> = {
    worker: "start-first",
    web: ["1.7.7", "1.9.7"].includes(release) ? "stop-first" : "start-first",
  };
  for (const [group, method] of Object.entries(methods)) {
    const [{ ID }] = (await readAllocs(nomad)).filter(
      ({ Name, NodeName }) => Name.includes(`.${group}[`) && NodeName !== "node-01",
    );
    const args = ["--to", "node-01", "--method", "start-first"];
    const moves = (await previewMove(lab, nomad.env, ID, ...args)).plan?.moves ?? [];
    expect(moves).toMatchObject([{ alloc: ID, to: "node-01", method }]);
    if (method === "stop-first") expect(moves[0].fallback).toContain("before version 1.10");
    else
      await expectOnlyMoves(moves, async () =>
        expectExitCode(await lab.run(["move", ID, ...args, "--yes"], nomad.env), 0),
      );
  }

  if (hasTags) {
    const { Versions } = await nomad.api<{ Versions: StoredJob[] }>(jobPath(JOB, "/versions"));
    expect(Versions.filter(({ VersionTag }) => VersionTag).map(({ Version }) => Version)).toEqual([0]);
  }
}
