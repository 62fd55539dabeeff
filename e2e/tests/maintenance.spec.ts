// What a drain would do, and the runbook that is built on it.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Plan, WhatIf } from "../support/contract.ts";
import { PLIMSOLL, expect, getJson, test } from "../support/fixtures.ts";
import { LAB, service, system } from "../support/nomad.ts";
import { headline, panel, screenshots } from "../support/pages.ts";
import { Child, ROOT } from "../support/process.ts";

const onNode = (RTarget: string) => ({ LTarget: "${node.unique.name}", Operand: "=", RTarget });

test("a drain leaves behind what the what-if says it would", async ({ lab, page }) => {
  const nomad = await lab.nomad();
  await lab.join(nomad, "a", "b", "c");
  const apart = { job: { Constraints: [{ Operand: "distinct_hosts", RTarget: "true" }] } };
  await nomad.deploy(service("shop:web", 3, 1500, apart), 3);
  await nomad.deploy(service("api", 3, 500, apart), 3);
  await lab.join(nomad, "spare");
  await nomad.deploy(system("agent", 100), 4);
  const { url } = await lab.serve(nomad.env);

  await page.goto(`${url}/what-if`);
  await expect(headline(page)).toHaveText("Which nodes would go?");
  await screenshots(page, "drain-empty");
  await page.getByRole("group", { name: "Nodes to add" }).getByRole("link", { name: "a", exact: true }).click();
  await expect(headline(page)).toHaveText("The work of a fits elsewhere");
  await expect(panel(page, "Where it would fit").getByRole("row")).toHaveText([/To/, /api.*spare/, /web.*spare/]);
  await screenshots(page, "drain-fits");
  await page.getByRole("searchbox", { name: "Find a node" }).fill("b");
  await page.keyboard.press("Enter");
  await expect(page).toHaveURL(`${url}/what-if?drain=a&drain=b`);
  await expect(headline(page)).toHaveText("Without a and b, 2 allocations would have no node");
  await expect(panel(page, "Lost")).toContainText("distinct_hosts");
  await screenshots(page, "drain-stranded");

  const ask = (...nodes: string[]) => lab.run(["what-if", "--json", "--drain", ...nodes], nomad.env);
  const [one, two, none] = [await ask("a"), await ask("a", "b"), await ask("nowhere")];
  expect([one.code, two.code, none.code, none.stderr]).toEqual([
    0,
    1,
    2,
    expect.stringContaining("no node named nowhere"),
  ]);
  const report = JSON.parse(two.stdout) as WhatIf;
  expect(await getJson(`${url}/api/v1/what-if?drain=a,b`)).toEqual(report);
  expect(report.allocations.map(({ job, to }) => `${job} ${to}`).sort()).toEqual([
    "api null",
    "api spare",
    "web null",
    "web spare",
  ]);

  await nomad.deploy(service("only", 1, 64, { group: { Affinities: [{ ...onNode("spare"), Weight: 100 }] } }), 1);
  const strictly = async (flags: string) => (await lab.run(`what-if --drain spare${flags}`.split(" "), nomad.env)).code;
  expect([await strictly(""), await strictly(" --strict"), await strictly(" --strict --accept downtime")]).toEqual([
    0, 1, 0,
  ]);

  for (const name of ["a", "b"]) await nomad.setEligibility(name, "ineligible");
  for (const name of ["a", "b"]) await nomad.drain(name, -1);
  for (const job of ["api", "web"]) await expect.poll(() => nomad.healthy(job)).toEqual(["c", "spare"]);
});

test("the upgrade runbook goes through three real nodes, and leaves them even", async ({ lab }) => {
  test.setTimeout(420_000);
  const nomad = await lab.nomad(3, { ALGORITHM: "spread" });
  const pace = { MinHealthyTime: 1e9, MaxParallel: 3 };
  await nomad.deploy(system("agent", 64), 3);
  await nomad.deploy(service("web", 6, 400, { group: { Update: pace, Migrate: pace } }), 6);

  const runbook = /## Upgrading[^]*?```sh\n([^]*?)```/.exec(readFileSync(join(ROOT, "docs/runbooks.md"), "utf8"))?.[1];
  const ours = `
    cd "$WORK"
    plimsoll() { "$PLIMSOLL" "$@"; }
    upgrade() {
      "$CLUSTER" stop-node "$DIR" "\${1#node-0}"
      "$CLUSTER" start-node "$DIR" "\${1#node-0}"
      until nomad job allocs -json web | jq -e 'map(select(.DesiredStatus == "run" and .DeploymentStatus.Healthy)) | length == 6'
      do sleep 0.2; done
      echo "Upgraded $1."
    }`;
  const env = { ...nomad.env, PLIMSOLL, CLUSTER: join(LAB, "cluster"), DIR: nomad.dir, WORK: lab.dir };
  const follow = (NODES: string) => lab.own(new Child("bash", ["-c", `${ours}\n${runbook}`], { ...env, NODES })).ended;

  const { code, stdout, stderr } = await follow("node-01 node-02 node-03");
  expect([code, stdout.match(/^Upgraded/gm)?.length], stdout + stderr).toEqual([0, 3]);
  const closing = JSON.parse(readFileSync(join(lab.dir, "plan.json"), "utf8")) as Plan;
  expect(closing.moves.map((move) => move.to)).toEqual(["node-03", "node-03"]);
  expect(await nomad.healthy("web")).toEqual(["node-01", "node-01", "node-02", "node-02", "node-03", "node-03"]);
  expect([await nomad.healthy("agent"), await nomad.ineligible()]).toEqual([["node-01", "node-02", "node-03"], []]);

  await test.step("it stops before a drain that would strand work", async () => {
    await nomad.deploy(service("tied", 1, 64, { job: { Constraints: [onNode("node-01")] } }), 1);
    expect(await follow("node-01")).toMatchObject({ code: 1, stdout: expect.stringContaining("would have no node") });
    expect(await nomad.ineligible()).toEqual([]);
  });
});
