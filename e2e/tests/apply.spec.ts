// `plimsoll apply` at a terminal, and with nobody watching.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Run, Runs } from "../support/contract.ts";
import { PLIMSOLL, expect, test } from "../support/fixtures.ts";
import { service } from "../support/nomad.ts";
import { Child, ROOT } from "../support/process.ts";
import { apply, plan, stacked } from "../support/runs.ts";

test("at a terminal it asks, shows progress, steps, and stops on Ctrl-C", async ({ lab }) => {
  const nomad = await lab.nomad();
  await stacked(lab, nomad, service("api", 3, 100), service("web", 3, 100));
  const file = join(lab.dir, "plan.json");
  writeFileSync(file, JSON.stringify(await plan(lab, nomad, "--goal", "stacking")));
  const terminal = lab.startAtTerminal(["apply", file, "--step"], { ...nomad.env, USER: "kim" });
  await terminal.printed(/ok +No other run holds the lock[^]*Type yes/);
  expect(await nomad.api("vars")).toEqual([]);
  terminal.type("yes\n");
  await terminal.printed(/1 of 4 moves finished[^]*Type one of these/);
  terminal.type("go on\n");
  await terminal.printed(/go on[^]*Type one of these/);
  terminal.type("step\n");
  await terminal.printed(/2 of 4 moves finished[^]*Type one of these/);
  terminal.type("\x03");

  const { code, stdout } = await terminal.ended;
  expect([code, stdout]).toEqual([3, expect.stringMatching(/\[=+> +\] 1\/4 +\d+s Moving/)]);
  expect(stdout).toMatch(
    /2\. .* from a: landed on [bc] \(.*\); healthy\.[^]*3\. .*not made[^]*Stacked copies: 4 to 2 \(previewed: 0\)/,
  );
  expect([(await nomad.api<[]>("allocations")).length, await nomad.ineligible()]).toEqual([8, []]);
  expect((await lab.run(["runs"], nomad.env)).stdout).toMatch(
    /^\S+ {2}The run was stopped\. 2 of 4 moved, by kim at a terminal on \S+\.\n$/,
  );
});

test("a stale move is skipped, other churn does not count, and a foreign plan gets no write", async ({ lab }) => {
  const [nomad, other] = [await lab.nomad(), await lab.nomad()];
  await stacked(lab, nomad, service("api", 2, 100), service("web", 2, 100));
  await lab.join(other, "x", "y");
  const saved = await plan(lab, nomad, "--goal", "stacking");
  expect(await apply(lab, other, saved)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("made for another cluster"),
  });
  expect(await other.api("vars")).toEqual([]);

  await lab.join(nomad, "d");
  await nomad.deploy(service("newcomer", 2, 50), 2);
  await nomad.deploy(service("api", 2, 100, { job: { Meta: { release: "2" }, Priority: 60 } }), 2);
  const before = await nomad.allocs("api");
  const { code, stdout } = await apply(lab, nomad, saved);
  expect([code, stdout]).toEqual([
    0,
    expect.stringMatching(
      /1 move is stale, and will be skipped: api has been updated or scaled since version 0[^]*Done: 1 allocation moved/,
    ),
  ]);
  expect([(await nomad.allocs("api")).length, new Set(await nomad.healthy("web")).size]).toEqual([before.length, 2]);
});

test("a plan too long for one Variable runs whole, and is read back whole", async ({ lab }) => {
  const nomad = await lab.nomad();
  const jobs = Array.from({ length: 25 }, (_, number) =>
    service(`job-${number}`, 3, 10, { task: { Resources: { CPU: 10, MemoryMB: 10 } } }),
  );
  await stacked(lab, nomad, ...jobs);
  const { code, stderr } = await apply(lab, nomad, await plan(lab, nomad, "--max-moves", "100"), "--parallel", "8");
  expect([code, stderr.match(/audit: write="stop"/g)?.length]).toEqual([0, 50]);
  const read = async <T>(...args: string[]) =>
    JSON.parse((await lab.run(["runs", "--json", ...args], nomad.env)).stdout) as T;
  const { moves, after } = await read<Run>((await read<Runs>()).runs[0].id);
  expect([moves.filter((move) => move.stage === "healthy").length, after?.stacked]).toEqual([50, 0]);
  expect(await nomad.api("vars?prefix=plimsoll/sheets")).toHaveLength(2);
});

test("the periodic job rebalances within its cap, with its own identity for a token", async ({ lab }) => {
  const nomad = await lab.nomad(1, { ACL: "true" });
  await nomad.deploy(service("web", 14, 100), 14);
  await nomad.cluster("start-node", "2");
  await expect.poll(async () => (await nomad.nodes()).filter((node) => node.Status === "ready").length).toBe(2);
  const manual = /## Unattended[^]*?```sh\n([^]*?)```/.exec(readFileSync(join(ROOT, "docs/runs.md"), "utf8"))?.[1];
  const env = { ...nomad.env, NOMAD_VAR_plimsoll: PLIMSOLL, NOMAD_VAR_driver: "raw_exec" };
  const set = await lab.own(new Child("bash", ["-ec", `cd '${ROOT}'\n${manual}`], env)).ended;
  expect(set.code, set.stdout + set.stderr).toBe(0);

  const launches = async () =>
    (await nomad.api<{ JobID: string; ClientStatus: string }[]>("allocations")).filter(({ JobID }) =>
      JobID.startsWith("rebalance/"),
    );
  await expect
    .poll(launches, { timeout: 120_000 })
    .toMatchObject([{ ClientStatus: expect.stringMatching(/complete|failed/) }]);
  const logs = await new Child("bash", ["-c", `cat '${nomad.dir}'/node-*/alloc/*/alloc/logs/run.std*`]).ended;
  expect(await launches(), logs.stdout).toMatchObject([{ ClientStatus: "complete" }]);
  expect((await nomad.healthy("web")).filter((node) => node === "node-02")).toHaveLength(5);
  expect((await lab.run(["runs"], nomad.env)).stdout).toContain("5 of 5 moved, by the Nomad job rebalance/periodic-");
});
