// Tests `plimsoll apply`, at a terminal and unattended.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Run, Runs } from "../support/api-types.ts";
import { PLIMSOLL, expect, test } from "../support/fixtures.ts";
import { service } from "../support/nomad.ts";
import { Child, ROOT } from "../support/process.ts";
import { applyPlan, deployStacked, makePlan } from "../support/runs.ts";
import { WEBHOOK_SECRET, Webhook } from "../support/webhook.ts";

test("at a terminal, apply asks for confirmation, shows progress, steps, and stops on Ctrl-C", async ({ lab }) => {
  const nomad = await lab.startNomad();
  await deployStacked(lab, nomad, service("api", 3, 100), service("web", 3, 100));
  const file = join(lab.dir, "plan.json");
  writeFileSync(file, JSON.stringify(await makePlan(lab, nomad, "--goal", "stacking")));
  const terminal = lab.startAtTerminal(["apply", file, "--step"], { ...nomad.env, USER: "kim" });
  await terminal.waitForOutput(/ok +No other run holds the lock[^]*Type yes/);
  expect(await nomad.api("vars")).toEqual([]);
  terminal.type("yes\n");
  await terminal.waitForOutput(/1 of 4 moves finished[^]*Type one of these/);
  terminal.type("go on\n");
  await terminal.waitForOutput(/go on[^]*Type one of these/);
  terminal.type("step\n");
  await terminal.waitForOutput(/2 of 4 moves finished[^]*Type one of these/);
  terminal.type("\x03");

  const { code, stdout } = await terminal.exited;
  expect(code, stdout).toBe(3);
  expect(stdout).toMatch(/\[=+> +\] 1\/4 +\d+s Moving/);
  expect(stdout).toMatch(
    /2\. .* from a: placed on [bc] \(.*\); healthy\.[^]*3\. .*not made[^]*Stacked allocations: 4 to 2 \(previewed: 0\)/,
  );
  expect((await nomad.api<[]>("allocations")).length).toBe(8);
  expect(await nomad.ineligibleNodes()).toEqual([]);
  expect((await lab.run(["runs"], nomad.env)).stdout).toMatch(
    /^\S+ {2}The run was stopped\. 2 of 4 moved, by kim at a terminal on \S+\.\n$/,
  );
});

test("a stale move is skipped, unrelated changes are ignored, and another cluster's plan writes nothing", async ({
  lab,
}) => {
  const nomad = await lab.startNomad();
  const other = await lab.startNomad();
  await deployStacked(lab, nomad, service("api", 2, 100), service("web", 2, 100));
  await lab.addNodes(other, "x", "y");
  const savedPlan = await makePlan(lab, nomad, "--goal", "stacking");
  expect(await applyPlan(lab, other, savedPlan)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("made for another cluster"),
  });
  expect(await other.api("vars")).toEqual([]);

  await lab.addNodes(nomad, "d");
  await nomad.deploy(service("newcomer", 2, 50), 2);
  await nomad.deploy(service("api", 2, 100, { job: { Meta: { release: "2" }, Priority: 60 } }), 2);
  const before = await nomad.allocs("api");
  const { code, stdout } = await applyPlan(lab, nomad, savedPlan);
  expect(code, stdout).toBe(0);
  expect(stdout).toMatch(
    /1 move is out of date, and will be skipped: api has been updated or scaled since version 0[^]*Done: 1 allocation moved/,
  );
  expect((await nomad.allocs("api")).length).toEqual(before.length);
  expect(new Set(await nomad.healthyNodes("web")).size).toBe(2);
});

test("a plan that is too long for one Variable is applied and read back completely", async ({ lab }) => {
  const nomad = await lab.startNomad();
  const jobs = Array.from({ length: 25 }, (_, number) =>
    service(`job-${number}`, 3, 10, { task: { Resources: { CPU: 10, MemoryMB: 10 } } }),
  );
  await deployStacked(lab, nomad, ...jobs);
  const { code, stderr } = await applyPlan(
    lab,
    nomad,
    await makePlan(lab, nomad, "--max-moves", "100"),
    "--parallel",
    "8",
  );
  expect(code).toBe(0);
  expect(stderr.match(/audit: write="stop"/g)?.length).toBe(50);
  const read = async <T>(...args: string[]) =>
    JSON.parse((await lab.run(["runs", "--json", ...args], nomad.env)).stdout) as T;
  const { moves, after } = await read<Run>((await read<Runs>()).runs[0].id);
  expect(moves.filter((move) => move.stage === "healthy").length).toBe(50);
  expect(after?.stacked).toBe(0);
  expect(await nomad.api("vars?prefix=plimsoll/sheets")).toHaveLength(2);
});

test("the periodic job stays within its move limit, uses its workload identity as the token, and notifies", async ({
  lab,
}) => {
  const nomad = await lab.startNomad(1, { ACL: "true" });
  await nomad.deploy(service("web", 14, 100), 14);
  await nomad.cluster("start-node", "2");
  await expect.poll(async () => (await nomad.nodes()).filter((node) => node.Status === "ready").length).toBe(2);
  const webhook = await Webhook.start(lab);
  await nomad.runCli("var", "put", "nomad/jobs/rebalance", `PLIMSOLL_WEBHOOK=${webhook.url} kind=run`);
  const documentedCommands = /## Unattended[^]*?```sh\n([^]*?)```/.exec(
    readFileSync(join(ROOT, "docs/runs.md"), "utf8"),
  )?.[1];
  const env = { ...nomad.env, NOMAD_VAR_plimsoll: PLIMSOLL, NOMAD_VAR_driver: "raw_exec" };
  const setup = await lab.stopOnCleanup(new Child("bash", ["-ec", `cd '${ROOT}'\n${documentedCommands}`], env)).exited;
  expect(setup.code, setup.stdout + setup.stderr).toBe(0);

  const launches = async () =>
    (await nomad.api<{ JobID: string; ClientStatus: string }[]>("allocations")).filter(({ JobID }) =>
      JobID.startsWith("rebalance/"),
    );
  await expect
    .poll(launches, { timeout: 120_000 })
    .toMatchObject([{ ClientStatus: expect.stringMatching(/complete|failed/) }]);
  const logs = await new Child("bash", ["-c", `cat '${nomad.dir}'/node-*/alloc/*/alloc/logs/run.std*`]).exited;
  expect(await launches(), logs.stdout).toMatchObject([{ ClientStatus: "complete" }]);
  expect((await nomad.healthyNodes("web")).filter((node) => node === "node-02")).toHaveLength(5);
  expect((await lab.run(["runs"], nomad.env)).stdout).toContain("5 of 5 moved, by the Nomad job rebalance/periodic-");
  expect(webhook.accepted).toMatchObject([
    { text: expect.stringMatching(/^Info: A run finished: 5 allocations moved/) },
  ]);
  expect(logs.stdout).not.toContain(WEBHOOK_SECRET);
});
